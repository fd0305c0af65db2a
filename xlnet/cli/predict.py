"""`xlnet predict`: labels a file with any fine-tuned model."""

from xlnet.cli import inference_flags
from xlnet.cli.command import Command
from xlnet.cli.flags import Flag, Flags
from xlnet.inference.trained_model import TrainedModel

DESCRIPTION = """
Writes the rows and columns of a file again, with a fine-tuned model's predictions beside them, and prints the path.

  xlnet predict --model=my_classifier --input=texts.csv --output=labelled.csv

The model may be an ONNX export, which needs no TensorFlow.
"""
FILES = (
    Flag("input", str, None, "A file in any form that the model's task reads.", required=True),
    Flag("output", str, None, "A .csv, .tsv, .json, .jsonl, .parquet or .xlsx file.", required=True),
    *inference_flags.READING_FLAGS,
)


def main(flags: Flags) -> None:
    options = flags.given(*(flag.name for flag in inference_flags.READING_FLAGS))
    TrainedModel(inference_flags.open_runner(flags)).predict_file(flags.input, flags.output, **options)
    print(flags.output)


COMMAND = Command(DESCRIPTION, {"Model": inference_flags.HEAD_FLAGS, "Files": FILES}, main)
