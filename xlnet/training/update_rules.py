"""How one weight moves: by Adam, or by Muon.

Each rule is compiled once for each shape, where one program for all weights takes seconds to trace and compile.
So a rule takes its variables as handles, which any variable of that shape can stand for.
"""

from typing import NamedTuple

import tensorflow as tf

# Jordan et al.'s (2024) polynomial, which takes singular values to between 0.7 and 1.2 in five steps.
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_NEWTON_SCHULZ_STEPS = 5


class Coefficients(NamedTuple):
    """The scalars of one update. One that isn't finite is skipped, and leaves every variable as it was."""

    is_finite: tf.Tensor
    gradient_scale: tf.Tensor
    rate: tf.Tensor
    weight_decay: tf.Tensor
    bias_correction: tf.Tensor


def adam(
    weight: tf.Tensor,
    m: tf.Tensor,
    v: tf.Tensor,
    gradient: tf.Tensor,
    step: Coefficients,
    *,
    betas: tuple[float, float],
    epsilon: float,
) -> None:
    gradient = _scaled(gradient, step)
    mean = _moving_average(m, gradient, betas[0], step)
    mean_square = _moving_average(v, tf.square(gradient), betas[1], step)
    _descend(weight, step.bias_correction * mean / (tf.sqrt(mean_square) + epsilon), step)


def muon(
    weight: tf.Tensor,
    m: tf.Tensor,
    gradient: tf.Tensor,
    step: Coefficients,
    *,
    momentum: float,
    dtype: str,
) -> None:
    """Nesterov momentum, orthogonalized. A projection [D, N, H] counts as one matrix for all heads."""
    gradient = _scaled(gradient, step)
    ahead = momentum * _moving_average(m, gradient, momentum, step) + (1 - momentum) * gradient
    matrix = tf.reshape(ahead, [gradient.shape[0], -1])
    # The change in a layer's outputs then doesn't grow with its width, so the rate need not follow the model's size.
    direction = (max(matrix.shape) / min(matrix.shape)) ** 0.5 * orthogonalized(matrix, dtype)
    _descend(weight, tf.reshape(direction, gradient.shape), step)


def orthogonalized(matrix: tf.Tensor, dtype: str) -> tf.Tensor:
    """Returns about U V^T, for the singular value decomposition U S V^T of `matrix`. The matmuls are in `dtype`."""
    if matrix.shape[0] > matrix.shape[1]:
        return tf.transpose(orthogonalized(tf.transpose(matrix), dtype))
    a, b, c = _NEWTON_SCHULZ
    x = tf.cast(tf.math.l2_normalize(matrix, epsilon=1e-30), dtype)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = tf.matmul(x, x, transpose_b=True)
        x = a * x + (b * gram + c * (gram @ gram)) @ x
    return tf.cast(x, tf.float32)


def _scaled(gradient: tf.Tensor, step: Coefficients) -> tf.Tensor:
    return tf.where(step.is_finite, gradient * step.gradient_scale, 0.0)


def _moving_average(handle: tf.Tensor, value: tf.Tensor, decay: float, step: Coefficients) -> tf.Tensor:
    keep, take = tf.where(step.is_finite, decay, 1.0), tf.where(step.is_finite, 1 - decay, 0.0)
    average = keep * _read(handle) + take * value
    tf.raw_ops.AssignVariableOp(resource=handle, value=average)
    return average


def _descend(handle: tf.Tensor, direction: tf.Tensor, step: Coefficients) -> None:
    change = tf.where(step.is_finite, step.rate, 0.0) * (direction + step.weight_decay * _read(handle))
    tf.raw_ops.AssignSubVariableOp(resource=handle, value=change)


def _read(handle: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)
