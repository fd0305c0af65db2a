"""The probability of a text by the product rule, in any factorization order (equation 3)."""

import dataclasses
import math
from collections.abc import Iterable, Iterator

import numpy as np

from xlnet.arrays import Tensors
from xlnet.errors import InputError
from xlnet.inference.batching import Example, in_chunks
from xlnet.inference.runner import Runner, Text
from xlnet.lazy import ops
from xlnet.settings import Settings, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScoreConfig(Settings):
    order: str = setting(
        "forward",
        "Left to right, right to left, or the mean of random orders.",
        choices=("forward", "backward", "random"),
        essential=True,
    )
    num_orders: int = setting(8, "How many random orders.", 1, 1024)
    seed: int = setting(0, "Decides the random orders.", 0)


@dataclasses.dataclass(frozen=True)
class Score:
    log_prob: float  # in nats; over several orders, the mean
    perplexity: float | None  # per token; None for an empty text
    pieces: list[str]
    piece_log_probs: list[float]


class Scorer:
    """Scores texts that follow `context`: `prepare` checks and tokenizes one, and a call scores a stream."""

    def __init__(self, runner: Runner, config: ScoreConfig, context: str = "") -> None:
        self.runner = runner = runner.with_weights()
        if runner.objective != "permutation":
            raise InputError(
                f"{runner.stored.path} was trained with the {runner.objective} objective, so it has no query "
                "stream to score with. Use a model that was pretrained on permutations."
            )
        if runner.config.attn_type == "uni" and config.order != "forward":
            raise InputError(f"{runner.stored.path} attends only to the left, so it needs `order=forward`.")
        self.config = config
        self.num_orders = config.num_orders if config.order == "random" else 1
        self.context = runner.tokenizer.encode(context)

    def prepare(self, text: Text) -> list[int]:
        token_ids = self.runner.tokenizer.encode(text.single())
        self.runner.check_fits(text.place, len(token_ids), context=len(self.context))
        return token_ids

    def __call__(self, texts: Iterable[list[int]]) -> Iterator[Score]:
        from xlnet.modeling.language_model import log_probabilities

        runner, model = self.runner, self.runner.language_model

        def score(batch: Tensors) -> Tensors:
            labels = ops.take_along_axis(batch["token_ids"], batch["positions"], axis=1)
            return {"log_probs": log_probabilities(model(batch)["logits"], labels)}

        def count_tokens(token_ids: list[int]) -> int:
            return (len(self.context) + len(token_ids)) * self.num_orders

        compiled = runner.compiled("score", model, score)
        for chunk in in_chunks(texts, count_tokens, runner.settings.batch_size):
            examples = [example for token_ids in chunk for example in self._examples(token_ids)]
            outputs = iter(runner.run(compiled, examples))
            for token_ids in chunk:
                by_order = [next(outputs)["log_probs"][: len(token_ids)] for _ in range(self.num_orders)]
                by_token = list(map(float, np.array(by_order, np.float64).mean(axis=0)))
                # exp overflows a float just above 700.
                perplexity = math.exp(min(-sum(by_token) / len(by_token), 700)) if by_token else None
                yield Score(math.fsum(by_token), perplexity, runner.tokenizer.pieces(token_ids), by_token)

    def _examples(self, token_ids: list[int]) -> Iterator[Example]:
        """Yields an example for each order. The context's tokens share rank 0, so they see each other."""
        start, length = len(self.context), len(token_ids)
        rng = np.random.default_rng([self.config.seed, length])  # independent of the neighbouring texts
        for _ in range(self.num_orders):
            ranks = rng.permutation(length) if self.config.order == "random" else np.arange(length)
            if self.config.order == "backward":
                ranks = ranks[::-1]
            yield {
                "token_ids": self.context + token_ids,
                "order": [*[0] * start, *(1 + ranks)],
                "positions": range(start, start + length),
            }
