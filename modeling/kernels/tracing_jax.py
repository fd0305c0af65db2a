"""A layer's trace on JAX, which `jax.jit` keeps for every layer of the same shapes."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from xlnet.modeling import Tensor
from xlnet.modeling.kernels.matmuls import is_on_cpu
from xlnet.modeling.streams import AttentionInputs

jax.tree_util.register_dataclass(
    AttentionInputs, ["attention_mask", "other_segment", "positions"], ["first_distance"]
)


def is_traced(x: Tensor) -> bool:
    return isinstance(x, jax.core.Tracer)


def traced(run: Callable[..., Tensor], *, recompute: bool) -> Callable[..., Tensor]:
    """Returns `run(constants, seed, x, *others)`, whose first `others` is a weight."""
    run = jax.checkpoint(run) if recompute else run
    return jax.jit(_with_backward_in_one_piece(run) if is_on_cpu() else run)


def _with_backward_in_one_piece(run: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """XLA's CPU scheduler would move what the backward pass repeats into the forward pass, and keep it all.

    It moves nothing out of a branch. So the gradients are computed in one, which is taken unless a weight is NaN.
    """

    def forward(constants: Any, seed: Tensor, *inputs: Tensor) -> tuple[Tensor, Any]:
        output, gradients_of = jax.vjp(lambda *inputs: run(constants, seed, *inputs), *inputs)
        return output, (gradients_of, inputs)

    def backward(saved: Any, upstream: Tensor) -> tuple[Tensor, ...]:
        gradients_of, inputs = saved

        def not_numbers(_: Tensor) -> tuple[Tensor, ...]:
            return tuple(jnp.full_like(each, jnp.nan) for each in inputs)

        is_nan = jnp.isnan(inputs[1].ravel()[0])
        return (
            None,
            None,
            *jax.lax.cond(is_nan, not_numbers, lambda upstream: gradients_of(upstream), upstream),
        )

    function = jax.custom_vjp(run)
    function.defvjp(forward, backward)
    return function
