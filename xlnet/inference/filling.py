"""Fills mask tokens jointly, by beam search: each sees the text and the fills before it (section 2.6)."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from xlnet.arrays import Arrays, Tensors
from xlnet.data_utils.tokenizer import SPACE_MARK
from xlnet.errors import InputError
from xlnet.inference.batching import BatchFunction, Example, in_chunks
from xlnet.inference.runner import Runner, Text
from xlnet.lazy import ops
from xlnet.settings import Settings, setting
from xlnet.symbols import MASK_ID, SYMBOLS

MASK_TOKEN = SYMBOLS[MASK_ID]
MAX_MASKS = 64  # each takes a forward pass of the whole beam


@dataclasses.dataclass(frozen=True, kw_only=True)
class FillConfig(Settings):
    top_k: int = setting(5, "Candidates for each text.", 1, 1024, essential=True)
    beam_size: int = setting(
        16, "Candidates that are kept from one mask token to the next; at least `top_k`.", 1, 1024
    )


@dataclasses.dataclass(frozen=True)
class Candidate:
    fills: list[str]  # one for each mask token
    probability: float  # of all of them together
    pieces: list[str]  # the fills as the vocabulary has them, with ▁ at the start of a word
    text: str  # with the mask tokens filled


class EncodedInput(NamedTuple):
    parts: list[str]  # the text around the mask tokens
    token_ids: list[int]
    mask_positions: list[int]


class _Beam(NamedTuple):
    fills: np.ndarray  # [candidates, masks filled so far], the best first
    log_probs: np.ndarray  # [candidates]

    def extended(self, outputs: list[Arrays], size: int) -> _Beam:
        """Returns the `size` best continuations, given the likeliest next tokens of each candidate."""
        log_probs = self.log_probs[:, None] + np.stack([each["log_probs"] for each in outputs])
        best = np.argsort(-log_probs, axis=None, kind="stable")[:size]
        parents, choices = np.unravel_index(best, log_probs.shape)
        token_ids = np.stack([each["token_ids"] for each in outputs])[parents, choices]
        return _Beam(np.column_stack([self.fills[parents], token_ids]), log_probs[parents, choices])


class Filler:
    """Fills texts that follow `context`: `prepare` checks and tokenizes one, and a call fills a stream."""

    def __init__(self, runner: Runner, config: FillConfig, context: str = "") -> None:
        self.runner = runner = runner.with_weights()
        if runner.objective == "autoregressive" or runner.config.attn_type == "uni":
            raise InputError(
                f"{runner.stored.path} was trained from left to right, so it can't see what follows a mask "
                "token. Use a model that was pretrained on permutations."
            )
        self.top_k = config.top_k
        self.beam_size = max(config.beam_size, config.top_k)
        self.context = runner.tokenizer.encode(context)

    def prepare(self, text: Text) -> EncodedInput:
        parts = re.split(MASK_TOKEN, text.single(), flags=re.IGNORECASE)
        if len(parts) == 1 and parts[0].strip():
            raise InputError(
                f"{text.place} has no mask token: {parts[0]!r:.60}. Write {MASK_TOKEN} for each missing token."
            )
        if len(parts) > MAX_MASKS + 1:
            raise InputError(
                f"{text.place} has {len(parts) - 1:,} mask tokens; the limit is {MAX_MASKS}. Split it."
            )
        first, *others = self.runner.tokenizer.encode_parts(parts)
        token_ids, mask_positions = self.context + first, []
        for part in others:
            mask_positions.append(len(token_ids))
            token_ids += [MASK_ID, *part]
        self.runner.check_fits(text.place, len(token_ids) - len(self.context), context=len(self.context))
        return EncodedInput(parts, token_ids, mask_positions)

    def __call__(self, inputs: Iterable[EncodedInput]) -> Iterator[list[Candidate]]:
        def count_tokens(encoded: EncodedInput) -> int:
            return (len(encoded.token_ids) + self.beam_size) * self.beam_size

        next_tokens = self._next_tokens()
        for chunk in in_chunks(inputs, count_tokens, self.runner.settings.batch_size):
            for encoded, beam in zip(chunk, self._beam_search(next_tokens, chunk), strict=True):
                best = zip(beam.fills[: self.top_k], beam.log_probs, strict=False)
                yield [self._candidate(encoded, *each) for each in best] if encoded.mask_positions else []

    def _beam_search(self, next_tokens: BatchFunction, inputs: list[EncodedInput]) -> list[_Beam]:
        beams = [_Beam(np.zeros((1, 0), int), np.zeros(1)) for _ in inputs]
        for step in range(max(len(encoded.mask_positions) for encoded in inputs)):
            unfinished = [i for i, encoded in enumerate(inputs) if step < len(encoded.mask_positions)]
            examples = [self._example(inputs[i], fills) for i in unfinished for fills in beams[i].fills]
            outputs = iter(self.runner.run(next_tokens, examples))
            for i in unfinished:
                beams[i] = beams[i].extended([next(outputs) for _ in beams[i].fills], self.beam_size)
        return beams

    def _example(self, encoded: EncodedInput, fills: np.ndarray) -> Example:
        """Returns the example whose target is the first mask token after `fills`."""
        token_ids, positions = np.array(encoded.token_ids), encoded.mask_positions
        order = np.zeros(len(token_ids), int)
        if self.runner.objective == "permutation":  # under denoising, every <mask> stays: equation 2
            token_ids[positions[: len(fills)]] = fills
            order[positions] = 1 + np.arange(len(positions))
        return {"token_ids": token_ids, "order": order, "positions": [positions[len(fills)]]}

    def _next_tokens(self) -> BatchFunction:
        """Returns the function that gives each example's likeliest tokens, special symbols aside."""
        model, tokenizer = self.runner.language_model, self.runner.tokenizer
        vocabulary = tokenizer.pieces(range(tokenizer.vocab_size))
        is_text = np.array([token not in (*SYMBOLS, SPACE_MARK) for token in vocabulary])
        is_text = np.pad(is_text, (0, self.runner.config.n_token - len(is_text)))

        def likeliest(batch: Tensors) -> Tensors:
            logits = model({**batch, "positions": batch["positions"][:, :1]})["logits"][:, 0]
            log_probs = ops.where(is_text, ops.log_softmax(logits), -math.inf)
            log_probs, token_ids = ops.top_k(log_probs, min(self.beam_size, int(is_text.sum())))
            return {"log_probs": log_probs, "token_ids": token_ids}

        return self.runner.compiled(("fill", self.beam_size), model, likeliest)

    def _candidate(self, encoded: EncodedInput, fills: np.ndarray, log_prob: float) -> Candidate:
        tokens = self.runner.tokenizer.pieces(fills)
        words, text = [token.replace(SPACE_MARK, " ") for token in tokens], encoded.parts[0]
        for word, part in zip(words, encoded.parts[1:], strict=True):
            text = text.rstrip() + word + part  # the token decides whether a new word begins
        return Candidate([word.strip() for word in words], math.exp(log_prob), tokens, text.strip())
