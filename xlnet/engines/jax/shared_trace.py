"""One trace for all layers, which `jax.jit` keeps."""

from typing import Any

import jax
import jax.numpy as jnp
import keras

from xlnet.engines.base import Function


def shared_trace(run: Function, repeats: int, seed: Any, x: Any) -> Function | None:
    """Returns `run(seed, *tensors)`, whose last tensor is a weight."""
    if not isinstance(x, jax.core.Tracer):
        return None
    traced = jax.jit(run)
    is_on_cpu = keras.distribution.list_devices()[0].startswith("cpu")
    return _with_backward_in_one_piece(traced) if is_on_cpu else traced


def _with_backward_in_one_piece(run: Function) -> Function:
    """XLA's CPU scheduler would move what the backward pass repeats into the forward pass, and keep it all.

    It moves nothing out of a branch. So the gradients are computed in one, which is taken unless a weight is NaN.
    """

    def forward(seed: jax.Array, *tensors: jax.Array) -> tuple[jax.Array, Any]:
        output, gradients_of = jax.vjp(lambda *tensors: run(seed, *tensors), *tensors)
        return output, (gradients_of, tensors)

    def backward(saved: Any, upstream: jax.Array) -> tuple[jax.Array | None, ...]:
        gradients_of, tensors = saved

        def not_numbers(_: jax.Array) -> tuple[jax.Array, ...]:
            return tuple(jnp.full_like(each, jnp.nan) for each in tensors)

        is_nan = jnp.isnan(tensors[-1].ravel()[0])
        return None, *jax.lax.cond(is_nan, not_numbers, lambda upstream: gradients_of(upstream), upstream)

    function = jax.custom_vjp(run)
    function.defvjp(forward, backward)
    return function
