"""The flags that name a trained model, say how it is run, and say where its texts come from."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

from xlnet import engines
from xlnet.backends import keras_backend
from xlnet.cli import shared_flags
from xlnet.cli.command import Command
from xlnet.cli.flags import Flag, Flags, flags_of, from_flags
from xlnet.cli.texts import CONTEXT_FLAGS, TEXT_FLAGS, TextSource, read_context
from xlnet.data_utils.io.tables import ReadOptions
from xlnet.engines import cpu_tuning
from xlnet.engines.config import DeviceConfig
from xlnet.inference import trained_model
from xlnet.inference.runner import DEFAULT_LENGTH, InferenceConfig, Runner, Text
from xlnet.lazy import is_onnx_export
from xlnet.modeling.checkpoints.storage import read_model
from xlnet.tasks.tagging.entry import TaggingConfig

RUNS_BEFORE_COMPILING = 16  # about when XLA's faster steps begin to pay for its compiling

LOADING_FLAGS = (
    *shared_flags.OVERRIDE_FLAGS,
    *flags_of(InferenceConfig, "precision"),
    *flags_of(DeviceConfig, "backend", "tf32"),
)
MODEL = Flag("model", str, None, "A model folder, a checkpoint or a hub name.", required=True)
MODEL_FLAGS = (MODEL, *LOADING_FLAGS)
BATCH_FLAGS = (
    *flags_of(InferenceConfig, "batch_size"),
    *flags_of(
        InferenceConfig, "max_seq_length", help=f"Tokens that are read at once. Default: {DEFAULT_LENGTH}."
    ),
)
EMBEDDING_FLAGS = (*LOADING_FLAGS, *BATCH_FLAGS, *flags_of(InferenceConfig, "mem_len"))
HEAD_FLAGS = (*MODEL_FLAGS, *flags_of(InferenceConfig, "head", "batch_size", "max_seq_length"))
READING_FLAGS = (
    *flags_of(ReadOptions, "text_column", "text_b_column", "header", "quoted", "encoding"),
    *flags_of(TaggingConfig, "word_column"),
)
OUTPUT_FLAGS = (
    Flag("output", str, None, "A file for the results. Default: standard output."),
    Flag("json", bool, False, "Write an object a text, as JSON Lines.", essential=True),
)


def language_model_command(description: str, main: Callable[[Flags], None], *own: Flag) -> Command:
    """Returns a command that runs the language model on texts that follow a context."""
    groups = {
        "Model": (*MODEL_FLAGS, *BATCH_FLAGS),
        "Texts": (*TEXT_FLAGS, *CONTEXT_FLAGS),
        "Results": (*own, *OUTPUT_FLAGS),
    }
    return Command(description, groups, main, positional="text")


def open_runner(flags: Flags, model: str | None = None, **overrides: Any) -> Runner:
    """Opens `model` or else --model, with the flags' InferenceConfig but for `overrides`."""
    settings = from_flags(InferenceConfig, flags, **overrides)
    if not is_onnx_export(path := model or flags.model):
        engine = engines.connect_one(from_flags(DeviceConfig, flags))
        if engine.kind == "CPU" and keras_backend() == "tensorflow":
            cpu_tuning.set_tensorflow_defaults()
        engines.warn_if_slow(settings.precision, engine)
    runner = trained_model.open_runner(shared_flags.overrides(flags).setup(read_model(path)), settings)
    if settings.batch_size > 1:  # a job rather than a conversation
        runner.runs_before_compiling = RUNS_BEFORE_COMPILING
    return runner


def open_texts(flags: Flags, *, one_at_a_time: bool = False) -> tuple[TextSource, Runner]:
    """Opens the texts and the model. Someone who types the texts gets batches of one."""
    source = TextSource(flags)
    if source.is_typed:
        print("Type a text a line. Ctrl-D ends.", file=sys.stderr)
        one_at_a_time = True
    return source, open_runner(flags, batch_size=1) if one_at_a_time else open_runner(flags)


def language_model_results(
    flags: Flags, worker_type: Callable[..., Any], config: Any, *, one_at_a_time: bool = False
) -> Iterator[tuple[Text, Any]]:
    """Returns each text with its result from a Scorer, Filler or Generator."""
    context = read_context(flags)
    source, runner = open_texts(flags, one_at_a_time=one_at_a_time)
    return source.results(worker_type(runner, config, context))
