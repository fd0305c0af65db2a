"""The command layer: flags in, exit status out."""
