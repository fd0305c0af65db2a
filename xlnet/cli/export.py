"""`xlnet export`: a model for serving."""

from xlnet.cli import inference_flags
from xlnet.cli.command import Command
from xlnet.cli.flags import Flag, Flags, flags_of
from xlnet.errors import InputError
from xlnet.inference.runner import ExportConfig, InferenceConfig
from xlnet.inference.trained_model import TrainedModel

DESCRIPTION = """
Write a fine-tuned model or the encoder as a SavedModel or as ONNX, and print its folder.

  xlnet export --model=my_classifier --output=serving/my_classifier/1
  xlnet export --model=my_classifier --output=my_export --format=onnx --quantize=int8
"""
EXPORT_FLAGS = (
    Flag("output", str, None, "A new or empty folder.", required=True),
    *flags_of(ExportConfig),
    Flag("encoder", bool, False, "Leave out a fine-tuned model's head.", essential=True),
    *flags_of(InferenceConfig, "head"),
    *flags_of(
        InferenceConfig,
        "max_seq_length",
        help="Strings, not ids, are cut to this. Default: the head's, or 512.",
    ),
)


def main(flags: Flags) -> None:
    if flags.encoder and flags.head:
        raise InputError("--encoder and --head don't go together; leave one out.")
    model = TrainedModel(inference_flags.open_runner(flags))
    model.export(flags.output, encoder=flags.encoder, **flags.given("format", "quantize", "raw_text"))
    print(flags.output)


COMMAND = Command(DESCRIPTION, {"Model": inference_flags.MODEL_FLAGS, "Export": EXPORT_FLAGS}, main)
