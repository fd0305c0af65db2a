"""Turns a BERT-shaped encoder, the teacher, into an XLNet. `xlnet.warmstart` runs it."""
