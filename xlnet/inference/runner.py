"""What runs a stored model for inference, be it Keras or ONNX Runtime."""

import abc
import contextlib
import dataclasses
import functools
import math
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from xlnet.arrays import Arrays
from xlnet.data_utils.io.columns import text_parts
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.errors import InputError
from xlnet.inference.batching import TOKENS_PER_BATCH, BatchFunction, Example, run_examples
from xlnet.settings import Settings, setting
from xlnet.tasks.finetuning import FineTuningTask
from xlnet.tasks.setup import ModelSetup
from xlnet.training.config import DTYPE_POLICIES

if TYPE_CHECKING:
    from xlnet.inference.keras_runner import KerasRunner

DEFAULT_LENGTH = 512


class Text(NamedTuple):
    """A text or a pair that a model is asked about."""

    place: str  # for errors, such as notes.txt:3
    first: str
    second: str | None = None

    @property
    def parts(self) -> list[str]:
        return text_parts(self.first, self.second)

    def single(self) -> str:
        if len(self.parts) > 1:
            raise InputError(f"{self.place} is a pair of texts, but only single texts can be used here.")
        return self.first


@dataclasses.dataclass(frozen=True, kw_only=True)
class InferenceConfig(Settings):
    batch_size: int = setting(32, "The most texts at once. With 1, each line is answered as it comes.", 1)
    # None takes a fine-tuned head's own, and otherwise DEFAULT_LENGTH.
    max_seq_length: int | None = setting(None, "The most tokens that are read at once.", 5, 16_384)
    mem_len: int = setting(DEFAULT_LENGTH, "Tokens of memory in a text that is longer than that.", 0, 65_536)
    precision: str = setting("float32", "The type of activations.", choices=tuple(DTYPE_POLICIES))
    head: str | None = setting(None, "Which of several heads to take, such as sst-2.")
    task: FineTuningTask | type[FineTuningTask] | None = None  # in place of the one that the model describes


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportConfig(Settings):
    format: str = setting(
        "saved_model",
        "ONNX needs no TensorFlow, and is faster.",
        choices=("saved_model", "onnx"),
        essential=True,
    )
    quantize: str | None = setting(
        None, "For ONNX: smaller and faster, with slightly other outputs.", choices=("int8",), essential=True
    )
    raw_text: bool = setting(
        True, "Also take strings, for which loading needs tensorflow-text.", essential=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.quantize and self.format != "onnx":
            raise InputError("`quantize` needs `format=onnx`.")


class Runner(abc.ABC):
    """Holds the model of `setup.start`, and runs functions of the model on examples."""

    tokens_per_batch = TOKENS_PER_BATCH
    pads_shapes = True  # to a few lengths, each of which may be compiled
    pads_batches = False  # to a few sizes, where each is compiled
    runs_before_compiling = math.inf  # of one shape, before XLA gets it

    def __init__(self, setup: ModelSetup, settings: InferenceConfig) -> None:
        assert setup.start is not None
        self.stored = setup.start
        self.settings = settings
        # Without memory, same_length would hide all the text.
        self.config = dataclasses.replace(setup.config, same_length=False)
        self.setup = dataclasses.replace(setup, config=self.config)
        self.max_seq_length = settings.max_seq_length or DEFAULT_LENGTH
        self.lock = threading.RLock()  # for what is built on first use
        self._thread = threading.local()
        self._open_task_once = functools.cache(self._open_task)

    @property
    def tokenizer(self) -> Tokenizer:
        return self.setup.require_tokenizer()

    @property
    def task(self) -> FineTuningTask | None:
        """The task of the model's fine-tuned head, if it has one."""
        with self.lock:
            return self._open_task_once()

    def with_weights(self) -> "KerasRunner":
        """Returns the runner, or refuses an ONNX export, which has only the graphs that it was written with."""
        if self.stored.is_onnx:
            self.stored.read_weights()
        return self  # type: ignore[return-value]

    @abc.abstractmethod
    def _open_task(self) -> FineTuningTask | None: ...

    @abc.abstractmethod
    def predictor(self, task: FineTuningTask) -> BatchFunction:
        """Returns the function that gives the outputs of `task.infer`."""

    @abc.abstractmethod
    def encoder(self, depth: int) -> BatchFunction:
        """Returns the function that gives the `hidden` states after so many layers."""

    @abc.abstractmethod
    def encoder_with_memory(self, depth: int) -> BatchFunction:
        """The same for `token_ids` alone. It also gives the `memory`, and takes that of the text before."""

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """Has XLA compile each shape that this thread runs in the block."""
        self._thread.is_compiling = True
        try:
            yield
        finally:
            self._thread.is_compiling = False

    def is_worth_compiling(self, runs: int) -> bool:
        return runs > self.runs_before_compiling or getattr(self._thread, "is_compiling", False)

    def run(self, function: BatchFunction, examples: Sequence[Example]) -> list[Arrays]:
        """Returns each example's outputs, in input order. Those with an axis for positions stay padded."""
        return run_examples(
            function,
            examples,
            self.settings.batch_size,
            self.tokens_per_batch,
            pads_shapes=self.pads_shapes,
            pads_batches=self.pads_batches,
        )

    def check_fits(self, place: str, num_tokens: int, *, context: int = 0) -> None:
        """Raises InputError if a text, after `context` tokens, is longer than `max_seq_length`."""
        if num_tokens + context > self.max_seq_length:
            after = f" after {context:,} of context" if context else ""
            raise InputError(
                f"{place} has {num_tokens:,} tokens{after}, and the limit is {self.max_seq_length:,}. "
                "Shorten it, or raise `max_seq_length`."
            )
