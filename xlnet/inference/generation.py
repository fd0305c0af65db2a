"""Continues texts from left to right, a token at a time."""

from __future__ import annotations

import dataclasses
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from xlnet.arrays import log_softmax
from xlnet.data_utils.io.streams import chunks
from xlnet.data_utils.tokenizer import SPACE_MARK
from xlnet.errors import InputError
from xlnet.inference.runner import Runner, Text
from xlnet.settings import Settings, setting
from xlnet.symbols import EOD_ID, EOP_ID, SYMBOLS

if TYPE_CHECKING:
    from xlnet.inference.generation_cache import Cache


_FEWEST_SLOTS = 64


@dataclasses.dataclass(frozen=True, kw_only=True)
class GenerateConfig(Settings):
    max_new_tokens: int = setting(
        50, "The most tokens to add. It also stops at <eod>.", 1, 1_000_000, essential=True
    )
    temperature: float = setting(
        1.0, "Divides the logits; 0 always takes the likeliest token.", 0, essential=True
    )
    top_k: int = setting(50, "Draw from only so many of the likeliest tokens; 0 is all.", 0, essential=True)
    top_p: float = setting(
        1.0, "Draw from only the likeliest tokens that hold this fraction of the probability.", 0, 1
    )
    repetition_penalty: float = setting(1.0, "Above 1, a token that has occurred gets less likely.", 0.01)
    num_return_sequences: int = setting(1, "Continuations of each text.", 1, 1024, essential=True)
    seed: int = setting(0, "With the text, it decides the draws.", 0, 2**63 - 1)


@dataclasses.dataclass(frozen=True)
class Continuation:
    text: str  # of the new tokens. It begins with a space if they begin a word.
    log_prob: float  # of the new tokens under the model, before temperature and filtering
    pieces: list[str]


class Generator:
    """Continues texts that follow `context`: `prepare` checks and tokenizes one, and a call continues a stream."""

    def __init__(
        self, runner: Runner, config: GenerateConfig, context: str = "", on_text: Callable | None = None
    ) -> None:
        """`on_text` gets the first row's text as it comes, and then a line break."""
        self.runner = runner = runner.with_weights()
        if runner.objective != "permutation" or runner.config.attn_type != "bi":
            raise InputError(
                f"{runner.stored.path} has no query stream that reads both ways. Use a model that was "
                "pretrained on permutations."
            )
        self.config, self.context, self.on_text = config, runner.tokenizer.encode(context), on_text
        self._is_allowed = np.arange(runner.config.n_token) < runner.tokenizer.vocab_size
        self._is_allowed[: len(SYMBOLS)] = False
        self._is_allowed[[EOD_ID, EOP_ID, *runner.tokenizer.added_tokens.values()]] = True

    def prepare(self, text: Text) -> list[int]:
        token_ids = self.runner.tokenizer.encode(text.single())
        self.runner.check_fits(
            f"{text.place}, with its next token,", len(token_ids) + 1, context=len(self.context)
        )
        return self.context + token_ids or [EOD_ID]  # an empty prompt begins a document

    def __call__(self, prompts: Iterable[list[int]]) -> Iterator[list[Continuation]]:
        count, size = self.config.num_return_sequences, self.runner.settings.batch_size
        rows = ((prompt, number) for prompt in prompts for number in range(count))
        return chunks((each for batch in chunks(rows, size) for each in self._continue(batch)), count)

    def _continue(self, rows: list[tuple[list[int], int]]) -> list[Continuation]:
        prompts = [prompt for prompt, _ in rows]
        texts, log_probs = [list(prompt) for prompt in prompts], [0.0] * len(rows)
        rngs = [
            np.random.default_rng([self.config.seed, number, zlib.crc32(repr(prompt).encode())])
            for prompt, number in rows
        ]
        unfinished, shown = list(range(len(rows))), 0
        with self.runner.lock:
            cache = self._cache(len(rows), max(map(len, texts)) + self.config.max_new_tokens)
            self.runner.generation_cache = None  # a step that fails may leave it unusable
            padded = texts + [[EOD_ID]] * (cache.shape[0] - len(rows))
            cache.start(padded)
            for _ in range(self.config.max_new_tokens):
                logits = cache.next_logits([text[-1] for text in padded])
                for row in unfinished:
                    texts[row].append(token := self._draw(logits[row], texts[row], rngs[row]))
                    log_probs[row] += float(log_softmax(logits[row])[token])
                if self.on_text:
                    text = self._continuation(prompts[0], texts[0], log_probs[0]).text
                    self.on_text(text[shown:])
                    shown = len(text)
                if not (unfinished := [row for row in unfinished if texts[row][-1] != EOD_ID]):
                    break
            self.runner.generation_cache = cache
        if self.on_text:
            self.on_text("\n")
        return list(map(self._continuation, prompts, texts, log_probs))

    def _cache(self, rows: int, length: int) -> Cache:
        """Returns the last one if it fits. Sizes are rounded up to powers of two, so that few steps are compiled."""
        from xlnet.inference.generation_cache import Cache

        runner = self.runner
        slots = min(max(1 << (length - 1).bit_length(), _FEWEST_SLOTS), runner.max_seq_length)
        batch_size = min(1 << (rows - 1).bit_length(), runner.settings.batch_size)
        last = runner.generation_cache
        if not (last and batch_size <= last.shape[0] <= 4 * batch_size and slots <= last.shape[1]):
            last = Cache(runner.engine, runner.language_model, batch_size, slots)
        return last

    def _draw(self, logits: np.ndarray, earlier: list[int], rng: np.random.Generator) -> int:
        config, scores = self.config, np.where(self._is_allowed, logits, -np.inf)
        if (penalty := config.repetition_penalty) != 1:  # as in Keskar et al. 2019
            scores[earlier] *= np.where(scores[earlier] > 0, 1 / penalty, penalty)
        if not config.temperature:
            return int(scores.argmax())
        best = np.arange(len(scores))
        if 0 < config.top_k < len(scores):
            best = np.argpartition(-scores, config.top_k)[: config.top_k]
        best = best[np.argsort(-scores[best], kind="stable")]
        with np.errstate(over="ignore"):
            mass = np.cumsum(np.exp((scores[best].astype(float) - scores.max()) / config.temperature))
        mass = mass[: np.searchsorted(mass, config.top_p * mass[-1]) + 1]
        return int(best[np.searchsorted(mass, rng.random() * mass[-1])])

    def _continuation(self, prompt: list[int], token_ids: list[int], log_prob: float) -> Continuation:
        pieces = self.runner.tokenizer.pieces(token_ids[len(prompt) :])
        text = "".join(piece for piece in pieces if piece != SYMBOLS[EOD_ID])
        text = text.replace(SYMBOLS[EOP_ID], "\n").replace(SPACE_MARK, " ").replace("\n ", "\n")
        return Continuation(text, log_prob, pieces)
