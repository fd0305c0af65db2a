"""Vectors for texts and their tokens. A long document is read through the memory (section 2.4)."""

import dataclasses
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np

from xlnet import schemas
from xlnet.arrays import Arrays
from xlnet.data_utils.finetuning.packing import pack_inputs, truncate_pair
from xlnet.errors import InputError
from xlnet.inference.batching import in_chunks
from xlnet.inference.runner import Runner, Text
from xlnet.settings import Settings, check_range, setting
from xlnet.tasks.unknown_text import UnknownTally

log = logging.getLogger(__name__)

MAX_KEPT_TOKENS = 1 << 18  # with `pieces`, all of a text's vectors are in memory at once
_POOLINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {  # [T, D] -> [D]
    "mean": lambda hidden: hidden.sum(axis=0),  # divided once the text has ended
    "cls": lambda hidden: hidden[-1],
    "max": lambda hidden: hidden.max(axis=0),
    "first": lambda hidden: hidden[0],
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class EmbedConfig(Settings):
    pieces: bool = setting(
        False, "Also give each token, its characters' offsets and its vector.", essential=True
    )
    layer: int = setting(-1, "0 is the embedding table, 1 the first layer, and -1 the last.", essential=True)
    pooling: str | None = setting(
        None,
        "How a text's vector is made of its tokens'. Default: as its sentence-transformers modules say, or mean.",
        choices=tuple(_POOLINGS),
        essential=True,
    )
    normalize: bool | None = setting(
        None,
        "Give a text's vector the length 1. Default: if its sentence-transformers modules do.",
        essential=True,
    )


class Recipe(msgspec.Struct):
    """How a text becomes a vector. A model of sentence-transformers has its own, as `embedding` in its task."""

    pooling: Literal["mean", "cls", "max", "first"] = "mean"
    normalize: bool = False
    max_seq_length: Annotated[int, msgspec.Meta(ge=5)] | None = None  # where texts are cut
    unread: str | None = None  # what we can't follow


def own_recipe(runner: Runner) -> Recipe:
    stored = runner.stored
    recipe = schemas.validated(stored.description.task.get("embedding", {}), Recipe, stored.path)
    if recipe.unread:
        raise InputError(
            f"the vectors of {stored.path} depend on {recipe.unread}, which we can't follow. Use "
            "sentence-transformers, or set `pooling` to get the vectors of XLNet alone."
        )
    return recipe


@dataclasses.dataclass(frozen=True, eq=False)
class Embedding:
    """A text's `vector`. The others, if asked for, have an entry for each token, <sep> and <cls> too."""

    vector: np.ndarray
    pieces: list[str] | None = None
    segments: list[int] | None = None  # 1 in the second text of a pair, and 2 at <cls>
    offsets: list[tuple[int, int]] | None = None  # [start, end) in its own text; empty for the symbols
    vectors: np.ndarray | None = None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.vector, dtype)


class EncodedInput(NamedTuple):
    example: dict[str, list[int]]
    offsets: list[tuple[int, int]] | None = None  # given if every token's vector is wanted

    @property
    def length(self) -> int:
        return len(self.example["token_ids"])


class Embedder:
    """Turns texts into vectors: `prepare` checks and tokenizes one, and a call embeds a stream of those."""

    def __init__(self, runner: Runner, config: EmbedConfig) -> None:
        n_layer = runner.config.n_layer
        check_range("layer", config.layer, -n_layer - 1, n_layer)
        self.runner = runner
        self.config = config
        self.depth = config.layer % (n_layer + 1)
        self.recipe = Recipe(config.pooling) if config.pooling else own_recipe(runner)  # type: ignore[arg-type]
        if config.normalize is not None:
            self.recipe.normalize = config.normalize
        self.unknown = UnknownTally(runner.tokenizer)
        self._has_cut = False

    def prepare(self, text: Text) -> EncodedInput:
        tokenizer, offsets = self.runner.tokenizer, None
        if self.config.pieces:
            parts, spans = zip(*map(tokenizer.encode_with_offsets, text.parts), strict=True)
            offsets = [span for part in self._cut(spans, text) for span in (*part, (0, 0))] + [(0, 0)]
        else:
            parts = tuple(map(tokenizer.encode, text.parts))
        encoded = EncodedInput(pack_inputs(*self._cut(parts, text)), offsets)
        if len(parts) > 1:  # the memory has no segment ids
            self.runner.check_fits(f"the pair at {text.place}", encoded.length)
        if self.config.pieces and encoded.length > MAX_KEPT_TOKENS:
            raise InputError(
                f"{text.place} has {encoded.length:,} tokens, and the limit with `pieces` is "
                f"{MAX_KEPT_TOKENS:,}. Split it, or ask for one vector a text."
            )
        return encoded

    def _cut(self, parts: Sequence[Sequence[Any]], text: Text) -> Sequence[Sequence[Any]]:
        length = self.recipe.max_seq_length
        if not length or sum(map(len, parts)) + len(parts) < length:
            return parts
        if not self._has_cut:
            self._has_cut = True
            log.warning(
                f"{text.place} is cut to {length} tokens, as sentence-transformers cuts every text for this model. "
                "With `pooling`, texts are read whole."
            )
        return truncate_pair(parts, length)

    def __call__(self, inputs: Iterable[EncodedInput]) -> Iterator[Embedding]:
        for encoded, sequences in self.hidden_states(inputs):
            vector, kept = np.zeros((0, self.runner.config.d_model)), []
            for hidden in sequences:  # the vector so far stands for all earlier tokens
                vector = _POOLINGS[self.recipe.pooling](np.vstack([vector, hidden]))
                if self.config.pieces:
                    kept.append(hidden)
            if self.recipe.normalize:
                vector = vector / max(float(np.linalg.norm(vector)), 1e-12)
            elif self.recipe.pooling == "mean":
                vector = vector / encoded.length
            vector = np.array(vector, np.float32)
            if self.config.pieces:
                pieces = self.runner.tokenizer.pieces(encoded.example["token_ids"])
                segments = encoded.example["segment_ids"]
                yield Embedding(vector, pieces, segments, encoded.offsets, np.concatenate(kept))
            else:
                yield Embedding(vector)

    def hidden_states(
        self, inputs: Iterable[EncodedInput]
    ) -> Iterator[tuple[EncodedInput, Iterable[np.ndarray]]]:
        """Yields each input with its hidden states, as one [T, D] for every `max_seq_length` tokens."""
        runner = self.runner
        compiled = runner.encoder(self.depth)
        for chunk in in_chunks(inputs, lambda encoded: encoded.length, runner.settings.batch_size):
            short = [encoded.example for encoded in chunk if encoded.length <= runner.max_seq_length]
            outputs = iter(runner.run(compiled, short))
            for encoded in chunk:
                if encoded.length <= runner.max_seq_length:
                    yield encoded, [next(outputs)["hidden"][: encoded.length]]
                else:
                    yield encoded, self._with_memory(encoded.example["token_ids"])

    def _with_memory(self, token_ids: list[int]) -> Iterator[np.ndarray]:
        """Yields the hidden states of one sequence after another, each attending to the earlier ones."""
        runner = self.runner
        compiled = runner.encoder_with_memory(self.depth)
        memory: Arrays = {}
        for start in range(0, len(token_ids), runner.max_seq_length):
            sequence = np.array([token_ids[start : start + runner.max_seq_length]], np.int32)
            memory = compiled({"token_ids": sequence} | memory)
            yield memory.pop("hidden")[0]


def token_vectors(runner: Runner, texts: Iterable[list[int]], layer: int) -> Iterator[np.ndarray]:
    """Yields a layer's hidden states [T, D] for each list of token ids, without those of <sep> and <cls>."""
    inputs = (EncodedInput(pack_inputs(token_ids)) for token_ids in texts)
    for _, sequences in Embedder(runner, EmbedConfig(layer=layer, pooling="mean")).hidden_states(inputs):
        yield np.concatenate(list(sequences))[:-2]
