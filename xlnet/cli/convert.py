"""`xlnet convert`: writes a model in another format."""

from xlnet.cli import shared_flags
from xlnet.cli.command import Command
from xlnet.cli.flags import Flag, Flags
from xlnet.converting import convert
from xlnet.modeling.checkpoints import conversion
from xlnet.modeling.config import SUMMARY_TYPES

DESCRIPTION = """
Writes a model, with its heads and vocabulary, in the native format, the 2019 release's or Hugging Face's, or as a
PEFT adapter.

  xlnet convert --input=my_model --output=for_transformers --to=huggingface
"""

CONVERSION_FLAGS = [
    Flag("input", str, None, "A folder in any of the formats, a checkpoint or a hub name.", required=True),
    Flag("output", str, None, "The folder to write. It may not hold a model yet.", required=True),
    Flag("to", tuple(conversion.WRITERS), "xlnet", "The format to write.", essential=True),
    Flag("inexact", bool, False, "Write it even if that format's own program would give other outputs."),
]
SUPPLEMENTS = [
    *shared_flags.OVERRIDE_FLAGS,
    Flag("head", str, None, "Which of several heads is the model's task, such as classification_imdb."),
    Flag("summary_type", SUMMARY_TYPES, None, "The summary that it was trained with."),
]


def main(flags: Flags) -> None:
    convert(
        flags.input, flags.output, flags.to, **flags.given("inexact", *(flag.name for flag in SUPPLEMENTS))
    )
    print(flags.output)


COMMAND = Command(
    DESCRIPTION, {"Conversion": CONVERSION_FLAGS, "What the input may not say": SUPPLEMENTS}, main
)
