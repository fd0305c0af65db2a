"""Kernels that keep fewer large arrays for the backward pass than their plain formulas do."""

from collections.abc import Callable, Iterable

import keras
from keras import ops

from xlnet.modeling import Tensor
from xlnet.modeling.kernels.hashing import dropout
from xlnet.modeling.kernels.matmuls import linear, matmul_transposed, plus_low_rank, with_saved_gradient
from xlnet.symbols import MASKED_LOGIT


def masked_softmax(terms: Iterable[Tensor | None], mask: Tensor) -> Tensor:
    """Returns the softmax of the terms' sum over the keys that `mask` allows. A term may be None.

    It is in float32, since 16 bits are too coarse for a sum over K keys. The backward pass needs only the result,
    where JAX's own gradient keeps the exponentials too.
    """

    def forward(scores: Tensor) -> tuple[Tensor, tuple[Tensor]]:
        probs = ops.softmax(scores)
        return probs, (probs,)

    def backward(upstream: Tensor, probs: Tensor) -> Tensor:
        return (upstream - ops.sum(upstream * probs, axis=-1, keepdims=True)) * probs

    first, *others = (ops.cast(term, "float32") for term in terms if term is not None)
    return with_saved_gradient(forward, backward)(ops.where(mask, sum(others, first), MASKED_LOGIT))


def weighted_values(probs: Tensor, value: Tensor, rate: float, seed: Tensor | None) -> Tensor:
    """Returns `einsum("BNQK,BNHK->BNQH", dropout(probs), value)`.

    The backward pass repeats the dropout, which is cheaper than keeping a second [Q, K] array.
    """

    def formula(probs: Tensor, value: Tensor) -> Tensor:
        dropped = dropout(probs, rate, seed, "probabilities")
        return matmul_transposed(ops.cast(dropped, value.dtype), value)

    return (formula if seed is None else keras.remat(formula))(probs, value)


def activated_linear(
    x: Tensor,
    kernel: Tensor,
    activation: Callable[[Tensor], Tensor],
    rate: float,
    seed: Tensor | None,
    *factors: Tensor,
) -> Tensor:
    """Returns `dropout(activation(x)) @ kernel`, plus any low-rank update's, with the activation in float32.

    The backward pass repeats the activation, which is cheaper than keeping a second [Q, F] array.
    """

    def formula(x: Tensor, kernel: Tensor, *factors: Tensor) -> Tensor:
        activated = ops.cast(dropout(activation(ops.cast(x, "float32")), rate, seed, "activation"), x.dtype)
        return plus_low_rank(linear(activated, kernel), activated, *factors)

    return (formula if seed is None else keras.remat(formula))(x, kernel, *factors)


def standardized(x: Tensor, *, epsilon: float) -> Tensor:
    """Returns `(x - mean(x)) / sqrt(var(x) + epsilon)` over the last axis.

    The backward pass needs only this result, where the formula's own gradient keeps `x` and `x - mean(x)` too.
    """

    def mean(values: Tensor) -> Tensor:
        return ops.mean(values, axis=-1, keepdims=True)

    def forward(x: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        centred = x - mean(x)
        scale = ops.rsqrt(mean(ops.square(centred)) + epsilon)
        normal = centred * scale
        return normal, (normal, scale)

    def backward(upstream: Tensor, normal: Tensor, scale: Tensor) -> Tensor:
        return scale * (upstream - mean(upstream) - normal * mean(upstream * normal))

    return with_saved_gradient(forward, backward)(x)


def log_softmax_at(logits: Tensor, labels: Tensor) -> Tensor:
    """Returns `log_softmax(logits)[..., label]` for `logits` [..., V] and `labels` [...].

    The stock cross-entropy keeps four more arrays of the logits' size.
    """
    is_label = ops.equal(labels[..., None], ops.arange(logits.shape[-1], dtype="int32"))
    top = ops.stop_gradient(ops.max(logits, axis=-1, keepdims=True))
    normalizer = ops.log(ops.sum(ops.exp(logits - top), axis=-1)) + top[..., 0]
    return ops.sum(ops.where(is_label, logits, 0), axis=-1) - normalizer
