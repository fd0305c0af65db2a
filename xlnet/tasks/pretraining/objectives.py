"""The paper's three objectives. Each turns a batch of the same records into the model's inputs and labels."""

from collections.abc import Callable
from typing import NamedTuple

from xlnet.arrays import Tensor, Tensors
from xlnet.lazy import ops
from xlnet.symbols import CLS_ID, MASK_ID, SEP_ID, SYMBOLS

MASKED_PERCENT, REPLACED_PERCENT = 80, 10  # of BERT's targets; the others stay as they are


class LMInputs(NamedTuple):
    """A language model's inputs, the tokens that it should predict, and which of them count."""

    inputs: dict[str, Tensor]
    labels: Tensor  # [B, P]
    is_target: Tensor  # [B, P]


def permutation(batch: Tensors, n_token: int) -> LMInputs:
    """Predicts each target from the other tokens and the targets before it in the order: equation 5."""
    from xlnet.modeling.masks import partial_prediction_order

    token_ids, targets = batch["token_ids"], batch["targets"]
    return _at_targets(batch, token_ids, partial_prediction_order(token_ids, batch["order"], targets))


def denoising(batch: Tensors, n_token: int) -> LMInputs:
    """Predicts all targets at once, from a text in which they are corrupted: equation 2."""
    token_ids, targets = batch["token_ids"], batch["targets"]
    is_target = ops.any(ops.equal(targets[..., None], ops.arange(token_ids.shape[1], dtype="int32")), axis=1)
    percent = _random_integers(batch, "how", 100)
    random_token = _random_integers(batch, "which", n_token - len(SYMBOLS)) + len(SYMBOLS)
    corrupted = ops.where(
        percent < MASKED_PERCENT,
        MASK_ID,
        ops.where(percent < MASKED_PERCENT + REPLACED_PERCENT, random_token, token_ids),
    )
    # One rank for all still hides the rest from the reused part, whose memory would give the next targets away.
    return _at_targets(batch, ops.where(is_target, corrupted, token_ids), ops.zeros_like(token_ids))


def autoregressive(batch: Tensors, n_token: int) -> LMInputs:
    """Predicts the token at t from the hidden state at t - 1, which sees only its left: equation 1."""
    token_ids = batch["token_ids"]
    order = ops.broadcast_to(ops.arange(token_ids.shape[1], dtype="int32"), ops.shape(token_ids))
    labels = ops.pad(token_ids[:, 1:], [[0, 0], [0, 1]], constant_values=CLS_ID)
    is_target = ops.not_equal(labels, SEP_ID) & ops.not_equal(labels, CLS_ID)
    return LMInputs({"token_ids": token_ids, "order": order}, labels, is_target)


OBJECTIVES: dict[str, Callable[[Tensors, int], LMInputs]] = {
    "permutation": permutation,
    "denoising": denoising,
    "autoregressive": autoregressive,
}


def _at_targets(batch: Tensors, token_ids: Tensor, order: Tensor) -> LMInputs:
    positions = ops.maximum(batch["targets"], 0)
    labels = ops.take_along_axis(batch["token_ids"], positions, axis=1)
    return LMInputs(
        {"token_ids": token_ids, "order": order, "positions": positions}, labels, batch["targets"] >= 0
    )


def _random_integers(batch: Tensors, name: str, below: int) -> Tensor:
    """Returns [B, T] in [0, below), seeded by each example's own order and targets, so alike on any devices."""
    from xlnet.modeling.kernels import fold_in, random_bits

    drawn = ops.cast(ops.concatenate([batch["order"], batch["targets"]], axis=1), "uint32")
    hashes = ops.cast(random_bits(drawn, drawn.shape[1]), "int32")
    seeds = fold_in(ops.cast(ops.sum(hashes, axis=1, keepdims=True), "uint32"), name)
    return ops.cast(random_bits(seeds, batch["order"].shape[1]), "int32") % below
