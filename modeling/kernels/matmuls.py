"""Matrix multiplications, with gradients in the form that the device's fast kernels accept.

The gradient of `y` in `x @ y` is `x^T @ upstream`. XLA's fast CPU kernels take no transposed left side, so that
matmul would run on a slower one, in bfloat16 many times slower. On a CPU we transpose it in memory instead.
"""

import functools
import math
from collections.abc import Callable, Sequence

import keras
from keras import ops

from xlnet.modeling import Tensor
from xlnet.scopes import Scope, Scoped

_IS_FORWARD_ONLY = Scoped()


def matmul(x: Tensor, y: Tensor) -> Tensor:
    """Returns `x @ y`. Both have the same batch axes."""

    def backward(upstream: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return _times_transposed(upstream, y), _transposed_times(x, upstream)

    return with_gradient(ops.matmul, backward)(x, y)


def matmul_transposed(x: Tensor, y: Tensor) -> Tensor:
    """Returns `x @ y^T`. Both have the same batch axes."""

    def backward(upstream: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return ops.matmul(upstream, y), _transposed_times(upstream, x)

    return with_gradient(_times_transposed, backward)(x, y)


def linear(x: Tensor, kernel: Tensor) -> Tensor:
    """Returns `tensordot(x, kernel, 1)` for `x` [..., D] and `kernel` [D, *outputs].

    It is one 2-D matmul. Keras's Dense and einsum make it a batched one, whose gradient holds a copy of the
    kernel for each batch element.
    """
    *leading, width = ops.shape(x)
    flat = matmul(ops.reshape(x, (-1, width)), ops.reshape(kernel, (kernel.shape[0], -1)))
    return ops.reshape(flat, (*leading, *kernel.shape[1:]))


def linear_transposed(x: Tensor, kernel: Tensor) -> Tensor:
    """Returns `x @ kernel^T` for `x` [..., D] and `kernel` [outputs, D], as one 2-D matmul."""
    *leading, width = ops.shape(x)
    flat = matmul_transposed(ops.reshape(x, (-1, width)), kernel)
    return ops.reshape(flat, (*leading, kernel.shape[0]))


def plus_low_rank(product: Tensor, x: Tensor, *factors: Tensor) -> Tensor:
    """Returns `product + x @ a @ b` for the factors a and b, or `product` if there are none."""
    return product + functools.reduce(linear, factors, x) if factors else product


def project_keys_last(parts: Sequence[Tensor], kernel: Tensor, *factors: Tensor) -> Tensor:
    """Returns `einsum("BKD,DNH->BNHK", concatenate(parts, axis=1), kernel)`, plus any low-rank update's.

    With the keys on the last axis, no matmul has to transpose a [Q, K] matrix. The parts are projected one by
    one, so that the backward pass leaves out the memory.
    """
    projected = [plus_low_rank(linear(part, kernel), part, *factors) for part in parts]
    return ops.transpose(ops.concatenate(projected, axis=1), (0, 2, 3, 1))


def fusion_barrier(x: Tensor) -> Tensor:
    """Returns `x`, for the input of a LayerNorm. An infinity may become NaN, as it would there.

    XLA's CPU library would fuse the norm with all matmuls before it, and run them a quarter slower.
    It stops fusing at a comparison.
    """
    return ops.where(ops.abs(x) < math.inf, x, math.nan) if is_on_cpu() else x


def forward_only() -> Scope:
    """Leaves the custom gradients out of graphs traced in the block, so that they load anywhere."""
    return _IS_FORWARD_ONLY.set_to(True)


def with_gradient(forward: Callable[..., Tensor], backward: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Returns `forward`, whose gradients are then `backward(upstream, *inputs)` on any Keras backend."""
    return with_saved_gradient(lambda *inputs: (forward(*inputs), inputs), backward)


def with_saved_gradient(
    forward: Callable[..., Tensor], backward: Callable[..., Tensor]
) -> Callable[..., Tensor]:
    """The same, for a `forward` that returns its result and the tensors that `backward` takes after `upstream`."""
    if _IS_FORWARD_ONLY.get():
        return lambda *inputs: forward(*inputs)[0]

    @ops.custom_gradient
    def function(*inputs: Tensor) -> tuple[Tensor, Callable[..., Tensor]]:
        result, saved = forward(*inputs)

        def gradient(*arguments: Tensor, upstream: Tensor = None) -> Tensor:
            return backward(arguments[0] if upstream is None else upstream, *saved)

        return result, gradient

    return function


def is_on_cpu() -> bool:
    """Not cached: a process may connect to a TPU after its first model has run."""
    return all(device.startswith("cpu") for device in keras.distribution.list_devices())


def _transposed(x: Tensor) -> Tensor:
    if not is_on_cpu():
        return ops.swapaxes(x, -1, -2)
    # XLA folds a plain transpose back into the matmul, but not one between two reshapes.
    *leading, rows, columns = ops.shape(x)
    parts = math.gcd(columns, 2) if isinstance(columns, int) else 1
    transposed = ops.transpose(ops.reshape(x, (-1, rows, parts, columns // parts)), (0, 2, 3, 1))
    return ops.reshape(transposed, (*leading, columns, rows))


def _times_transposed(x: Tensor, y: Tensor) -> Tensor:
    return ops.einsum("...ik,...jk->...ij", x, y)


def _transposed_times(x: Tensor, y: Tensor) -> Tensor:
    """Returns `x^T @ y`. Of the two large operands, only the narrower is transposed in memory."""
    if isinstance(x.shape[-1], int) and isinstance(y.shape[-1], int) and x.shape[-1] > 2 * y.shape[-1]:
        return _transposed(ops.matmul(_transposed(y), x))
    return ops.matmul(_transposed(x), y)
