"""The `xlnet` command. It loads a subcommand, and with it TensorFlow, only when one is named."""

import contextlib
import difflib
import gc
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from xlnet import backends
from xlnet.errors import BAD_INPUT_STATUS, InputError
from xlnet.lazy import is_onnx_export
from xlnet.lazy_tensorflow import LOADERS, import_tensorflow_alone
from xlnet.recipe_files import with_recipes_found

# name: (the module that holds its COMMAND, what it does)
COMMANDS = {
    "quickstart": ("cli.quickstart", "Go from text to a small pretrained model in a few minutes."),
    "tokenizer": ("cli.tokenizer", "Train a vocabulary."),
    "prepare": ("cli.prepare", "Turn a corpus into pretraining records."),
    "inspect": ("cli.inspect", "Show the tokens, targets and order of pretraining records."),
    "pretrain": ("run_pretrain", "Pretrain a model, or measure its held-out loss."),
    "convert": ("cli.convert", "Convert a model between our format, the release's and Hugging Face's."),
    "classifier": ("run_classifier", "Fine-tune, score and use a text classifier."),
    "squad": ("run_squad", "Fine-tune, score and use a model that finds answers in paragraphs."),
    "race": ("run_race", "Fine-tune, score and use a model for multiple-choice questions."),
    "tagger": ("cli.tagger", "Fine-tune, score and use a model that gives each word a tag."),
    "rank": ("cli.rank", "Train a ranker on frozen vectors, and rerank documents for queries."),
    "embed": ("cli.embed", "Turn texts into vectors."),
    "score": ("cli.score", "Give the log-probability and perplexity of texts."),
    "fill": ("cli.fill", "Fill the <mask> tokens in texts."),
    "generate": ("cli.generate", "Continue texts from left to right."),
    "attention": ("cli.attention", "Draw a model's attention, and the masks of an order."),
    "export": ("cli.export", "Write a SavedModel or ONNX for serving."),
}


def run(arguments: Sequence[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        print("usage: xlnet COMMAND [flags]\n")
        for name, (_, summary) in COMMANDS.items():
            print(f"  {name:<12}{summary}")
        print("\n`xlnet COMMAND --help` describes a command.")
        return 0
    name, *flags = arguments
    if name not in COMMANDS:
        likely = difflib.get_close_matches(name, COMMANDS) or COMMANDS
        print(f"error: unknown command {name!r}; try {', '.join(likely)}.", file=sys.stderr)
        return BAD_INPUT_STATUS
    if not (name == "embed" and _names_onnx_export(flags)):
        if name != "embed" and not importlib.util.find_spec("tensorflow"):
            print(
                f"error: `xlnet {name}` needs TensorFlow. Install xlnet-tf2 with its dependencies.",
                file=sys.stderr,
            )
            return BAD_INPUT_STATUS
        if name in ("tokenizer", "prepare"):  # on local files, this process may never need it
            LOADERS["tensorflow"] = _load_without_a_model
            os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # for workers
        elif name == "inspect":
            _load_without_a_model()
        else:
            with contextlib.suppress(ModuleNotFoundError):
                prepare_process(flags)
    return importlib.import_module(f"xlnet.{COMMANDS[name][0]}").COMMAND.run(flags)


def _names_onnx_export(flags: Sequence[str]) -> bool:
    return any(is_onnx_export(flag.removeprefix("--model=")) for flag in flags)


def prepare_process(arguments: Sequence[str] | None = None) -> None:
    """Sets the process up for a command's flags, and loads its engine quietly. A library's import must do neither."""
    if "keras" not in sys.modules:
        _choose_backend(sys.argv[1:] if arguments is None else arguments)
    _load_quietly(lambda: importlib.import_module("tensorflow"))


def _choose_backend(arguments: Sequence[str]) -> None:
    """Keras loads before the command can parse its flags. What is wrong with them is left for it to report."""
    from absl import flags as absl_flags

    parser = absl_flags.FlagValues()
    absl_flags.DEFINE_enum("backend", None, backends.BACKENDS, "", parser, case_sensitive=False)
    for name in ("tpu", "master"):
        absl_flags.DEFINE_string(name, None, "", parser)
    for name in ("use_tpu", "dry_run"):
        absl_flags.DEFINE_bool(name, False, "", parser)
    parser.set_gnu_getopt()
    with contextlib.suppress(absl_flags.Error, UnicodeDecodeError):
        parser(["xlnet", *with_recipes_found(arguments)], known_only=True)
    flags = parser.flag_values_dict()
    if flags["use_tpu"] and flags["dry_run"]:
        os.environ["JAX_PLATFORMS"] = "cpu"  # a pod's host would wait for the others
    try:
        backends.choose(flags["backend"], use_tpu=flags["use_tpu"], tpu=flags["tpu"] or flags["master"])
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT_STATUS)


def _load_without_a_model() -> None:
    with contextlib.suppress(InputError):
        backends.choose(None)
    _load_quietly(import_tensorflow_alone)
    importlib.import_module("xlnet.engines.tensorflow.gpus").grow_memory()


def _load_quietly(import_tensorflow: Callable[[], object]) -> None:
    gc.set_threshold(100_000, 50, 100)  # tracing makes millions of objects that stay
    if (
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0"
        or not sys.stderr
        or "tensorflow" in sys.modules
    ):
        return
    # Its libraries print notices as they load, before they have read their log level.
    sys.stderr.flush()
    terminal = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        import_tensorflow()
    finally:
        os.dup2(terminal, 2)
        os.close(terminal)


def exit_with(status: int) -> NoReturn:
    """JAX waits for the other hosts as Python ends. After an error they may never come, so this one leaves at once."""
    jax = sys.modules.get("jax")
    if status == BAD_INPUT_STATUS and jax and jax.distributed.is_initialized():
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)


def main() -> NoReturn:
    exit_with(run(sys.argv[1:]))
