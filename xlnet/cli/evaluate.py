"""`xlnet evaluate`: scores any fine-tuned model."""

from xlnet.cli import inference_flags
from xlnet.cli.command import Command
from xlnet.cli.flags import Flag, Flags, flags_of
from xlnet.data_utils.io.table_writers import as_json
from xlnet.data_utils.io.tables import ReadOptions
from xlnet.inference.trained_model import TrainedModel
from xlnet.tasks.race.entry import RaceConfig
from xlnet.tasks.tagging.entry import TaggingConfig

DESCRIPTION = """
Prints a fine-tuned model's scores on labelled examples, as one JSON object.

  xlnet evaluate --model=my_classifier --input=dev.csv

The model may be an ONNX export, which needs no TensorFlow.
"""
INPUT = Flag("input", str, None, "A file in any form that the model's task reads.", required=True)
READING_FLAGS = (
    *inference_flags.READING_FLAGS,
    *flags_of(ReadOptions, "label_column"),
    *flags_of(TaggingConfig, "tag_column", "labels"),
    *flags_of(RaceConfig, "answer_format"),
)


def main(flags: Flags) -> None:
    options = flags.given(*(flag.name for flag in READING_FLAGS))
    print(as_json(TrainedModel(inference_flags.open_runner(flags)).evaluate(flags.input, **options)))


COMMAND = Command(DESCRIPTION, {"Model": inference_flags.HEAD_FLAGS, "File": (INPUT, *READING_FLAGS)}, main)
