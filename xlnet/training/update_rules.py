"""How one weight is updated: by Adam, or by Muon. A rule takes the weight and its moments, and returns the new ones."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xlnet.arrays import Tensor
from xlnet.lazy import ops

# Jordan et al.'s (2024) polynomial, which takes singular values to between 0.7 and 1.2 in five steps.
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_NEWTON_SCHULZ_STEPS = 5


class Coefficients(NamedTuple):
    """The scalars of one update. One that isn't finite is skipped, and leaves every variable as it was."""

    is_finite: Tensor
    gradient_scale: Tensor
    rate: Tensor
    weight_decay: Tensor
    bias_correction: Tensor


def adam(
    state: Sequence[Tensor],
    gradient: Tensor,
    step: Coefficients,
    *,
    betas: tuple[float, float],
    epsilon: float,
) -> list[Tensor]:
    (weight, m, v), gradient = state, _scaled(gradient, step)
    m = _moving_average(m, gradient, betas[0], step)
    v = _moving_average(v, ops.square(gradient), betas[1], step)
    return [_descended(weight, step.bias_correction * m / (ops.sqrt(v) + epsilon), step), m, v]


def muon(
    state: Sequence[Tensor],
    gradient: Tensor,
    step: Coefficients,
    *,
    momentum: float,
    dtype: str,
    whole: Callable[[Tensor], Tensor],
) -> list[Tensor]:
    """Nesterov momentum, orthogonalized. A projection [D, N, H] counts as one matrix for all heads.

    `whole` gathers a sharded matrix, once rather than for each matmul.
    """
    (weight, m), gradient = state, _scaled(gradient, step)
    m = _moving_average(m, gradient, momentum, step)
    matrix = ops.reshape(momentum * m + (1 - momentum) * gradient, (gradient.shape[0], -1))
    # The change in a layer's outputs then doesn't grow with its width, so the rate need not follow the model's size.
    direction = (max(matrix.shape) / min(matrix.shape)) ** 0.5 * whole(orthogonalized(whole(matrix), dtype))
    return [_descended(weight, ops.reshape(direction, tuple(gradient.shape)), step), m]


def orthogonalized(matrix: Tensor, dtype: str) -> Tensor:
    """Returns about U V^T, for the singular value decomposition U S V^T of `matrix`. The matmuls are in `dtype`."""
    if matrix.shape[0] > matrix.shape[1]:
        return ops.transpose(orthogonalized(ops.transpose(matrix), dtype))
    a, b, c = _NEWTON_SCHULZ
    x = ops.cast(matrix * ops.rsqrt(ops.maximum(sum_of_squares(matrix), 1e-30)), dtype)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = ops.einsum("ik,jk->ij", x, x)
        x = a * x + (b * gram + c * (gram @ gram)) @ x
    return ops.cast(x, "float32")


def sum_of_squares(x: Tensor) -> Tensor:
    return ops.sum(ops.square(x))


def _scaled(gradient: Tensor, step: Coefficients) -> Tensor:
    return ops.where(step.is_finite, gradient * step.gradient_scale, 0.0)


def _moving_average(average: Tensor, value: Tensor, decay: float, step: Coefficients) -> Tensor:
    keep, take = ops.where(step.is_finite, decay, 1.0), ops.where(step.is_finite, 1 - decay, 0.0)
    return keep * average + take * value


def _descended(weight: Tensor, direction: Tensor, step: Coefficients) -> Tensor:
    return weight - ops.where(step.is_finite, step.rate, 0.0) * (direction + step.weight_decay * weight)
