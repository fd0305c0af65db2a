"""One trace for all layers. It would take half a minute to trace and differentiate Base's one by one."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras

from xlnet.modeling import Tensor

_FEWEST_TENSORFLOW_LAYERS = 3  # splitting a trace costs about as much as making another


class SharedTrace:
    """`SharedTrace(layers, **constants)(layer, x, kv_states, seed=seed)` calls `layer` with all of these arguments.

    Args:
        layers: They differ in nothing but the values of their weights, and their output has the shape of `x`.
        recompute: Whether the backward pass runs a layer again, rather than keep its activations.
        **constants: The arguments that all layers share. They get no gradient.
    """

    def __init__(self, layers: Sequence[keras.Layer], *, recompute: bool = False, **constants: Any) -> None:
        self._layers, self._recompute, self._constants = layers, recompute, constants
        self._traced: Callable[..., Tensor] | None = None

    def __call__(
        self, layer: keras.Layer, x: Tensor, kv_states: list[Tensor], *, seed: Tensor | None
    ) -> Tensor:
        if keras.backend.backend() == "jax":
            return self._on_jax(layer, x, kv_states, seed)
        apply = functools.partial(self._on_tensorflow, layer, seed=seed)
        return (keras.remat(apply) if self._recompute else apply)(x, kv_states)

    def _on_jax(self, layer: keras.Layer, x: Tensor, kv_states: list[Tensor], seed: Tensor | None) -> Tensor:
        from xlnet.modeling.kernels import tracing_jax

        if not tracing_jax.is_traced(x):
            return layer(x, kv_states, seed=seed, **self._constants)
        self._traced = self._traced or tracing_jax.traced(self._run, recompute=self._recompute)
        return self._traced(self._constants, seed, x, *(weight.value for weight in layer.weights), *kv_states)

    def _on_tensorflow(
        self, layer: keras.Layer, x: Tensor, kv_states: list[Tensor], *, seed: Tensor | None
    ) -> Tensor:
        from xlnet.modeling.kernels import tracing_tensorflow as graphs

        if (
            seed is None
            or len(self._layers) < _FEWEST_TENSORFLOW_LAYERS
            or not graphs.is_graph_with_gradients()
        ):
            return layer(x, kv_states, seed=seed, **self._constants)
        inputs = [seed, x, *map(graphs.value_of, layer.weights), *kv_states]
        self._traced = self._traced or graphs.traced_with_gradient(
            functools.partial(self._run, self._constants), inputs
        )
        return self._traced(*inputs)

    def _run(self, constants: dict[str, Any], seed: Tensor, x: Tensor, *others: Tensor) -> Tensor:
        layer = self._layers[0]
        weights, kv_states = others[: len(layer.weights)], others[len(layer.weights) :]
        with keras.StatelessScope(zip(layer.weights, weights, strict=True)):
            return layer(x, list(kv_states), seed=seed, **constants)
