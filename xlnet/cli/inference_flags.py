"""The flags that name a trained model, say how it is run, and say where its texts come from."""

import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from xlnet import engines
from xlnet.backends import keras_backend
from xlnet.cli import shared_flags
from xlnet.cli.command import Command
from xlnet.cli.flags import Flag, Flags, flags_of, from_flags
from xlnet.data_utils.io.tables import ReadOptions
from xlnet.engines import cpu_tuning
from xlnet.engines.config import DeviceConfig
from xlnet.errors import InputError
from xlnet.inference import opening, texts
from xlnet.inference.runner import DEFAULT_LENGTH, InferenceConfig, Runner
from xlnet.inference.texts import SourceConfig, Text, TextSource
from xlnet.lazy import is_onnx_export
from xlnet.modeling.checkpoints.storage import read_model
from xlnet.tasks import classification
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
TEXT_FLAGS = flags_of(SourceConfig, "text", "input", "text_column", "header", "quoted", "encoding")
PAIR_FLAGS = flags_of(SourceConfig, "text_b_column", "pairs")
CONTEXT_FLAGS = (
    Flag("context", str, "", "Text to put in front of each, which helps with short ones.", essential=True),
    Flag("context_file", str, None, "A file that holds that text."),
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
    runner = opening.open_runner(shared_flags.overrides(flags).setup(read_model(path)), settings)
    if settings.batch_size > 1:  # a job rather than a conversation
        runner.runs_before_compiling = RUNS_BEFORE_COMPILING
    return runner


def open_texts(flags: Flags, *, one_at_a_time: bool = False) -> tuple[TextSource, Runner]:
    """Opens the texts and the model. Someone who types the texts gets batches of one."""
    if flags.times_given["text"] > 1 or (flags.text is not None and flags.input):
        raise InputError("give one --text, or else several texts in a file with --input.")
    is_file = flags.input not in (None, "-")
    if is_file and flags.output and os.path.realpath(flags.output) == os.path.realpath(flags.input):
        raise InputError(f"--output={flags.output} would replace the input. Choose another path.")
    pairs = bool(flags.get("pairs"))

    def read_table(path: str) -> list[tuple[str, str | None]]:
        options = vars(from_flags(ReadOptions, flags))
        data = classification.read(path, labelled=False, is_pair=None if pairs else False, **options)
        return [example[:2] for example in data]

    source = TextSource(from_flags(SourceConfig, flags, pairs=pairs), read_table)
    if source.is_stdin and sys.stdin.isatty():
        print("Type a text a line. Ctrl-D ends.", file=sys.stderr)
        one_at_a_time = True
    return source, open_runner(flags, batch_size=1) if one_at_a_time else open_runner(flags)


def results(flags: Flags, source: TextSource, worker: Any) -> Iterator[tuple[Text, Any]]:
    """Returns `source.results`, with no progress bar if the results themselves go to a terminal."""
    return source.results(worker, quiet=sys.stdout.isatty() and not flags.output)


def language_model_results(
    flags: Flags, worker_type: Callable[..., Any], config: Any, *, one_at_a_time: bool = False
) -> Iterator[tuple[Text, Any]]:
    """Returns each text with its result from a Scorer, Filler or Generator."""
    if flags.context and flags.context_file:
        raise InputError("--context and --context_file don't go together; leave one out.")
    source, runner = open_texts(flags, one_at_a_time=one_at_a_time)
    context = texts.read_context(flags.context_file, flags.encoding) if flags.context_file else flags.context
    return results(flags, source, worker_type(opening.with_weights(runner), config, context))
