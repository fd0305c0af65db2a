"""A layer's trace on TensorFlow, cut into a forward and a backward pass that every layer can call."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from xlnet.modeling import Tensor
from xlnet.modeling.kernels.matmuls import with_saved_gradient


def value_of(weight: keras.Variable) -> Tensor:
    return tf.convert_to_tensor(weight.value)


def is_graph_with_gradients() -> bool:
    """No tape records in the forward pass of `recompute`, where a traced gradient would be zero."""
    if keras.backend.backend() != "tensorflow" or tf.executing_eagerly():
        return False
    with tf.GradientTape() as tape:
        tape.watch(probe := tf.zeros(()))
        negated = -probe
    return tape.gradient(negated, probe) is not None


def traced_with_gradient(run: Callable[..., Tensor], examples: list[Tensor]) -> Callable[..., Tensor]:
    """Traces `run(seed, x, *others)` and its gradient as one graph, and cuts that into the two passes.

    The gradient of a plain `tf.function` gets its shapes and axes from the forward pass. XLA then takes every
    input for a constant, and compiles again at each step. Here only floats pass between the two.
    """
    traced: dict[str, Any] = {}

    def both_passes(upstream: Tensor, seed: Tensor, *inputs: Tensor) -> None:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            output = run(seed, *inputs)
        traced.update(output=output, forward_ops=set(output.graph.get_operations()))
        traced.update(gradients=tape.gradient(output, inputs, upstream, unconnected_gradients="zero"))

    graph = tf.compat.v1.wrap_function(
        both_passes, [tf.TensorSpec.from_tensor(x) for x in (examples[1], *examples)]
    )
    upstream, seed, *inputs = graph.inputs[: len(examples) + 1]
    activations = _floats_needed(traced["gradients"], traced["forward_ops"], given=graph.inputs)
    forward_pass = graph.prune([seed, *inputs], [traced["output"], *activations])
    backward_pass = graph.prune([upstream, seed, *inputs, *activations], list(traced["gradients"]))

    # The first cut leaves a dead copy of the forward pass behind, with placeholders that a TPU has no kernel for.
    backward_pass = backward_pass.prune(
        backward_pass.inputs[: 1 + len(examples) + len(activations)], backward_pass.outputs
    )

    def forward(*arguments: Tensor) -> tuple[Tensor, list[Tensor]]:
        output, *saved = forward_pass(*arguments)
        return output, [*arguments, *saved]

    return with_saved_gradient(forward, lambda *arguments: [None, *backward_pass(*arguments)])


def _floats_needed(results: Sequence[Tensor], ops_before: set[Any], given: Sequence[Tensor]) -> list[Tensor]:
    """Returns the last floats that `ops_before` hand on to `results`, apart from those that are given."""
    needed, seen, waiting = [], {tensor.ref() for tensor in given}, list(results)
    while waiting:
        if (tensor := waiting.pop()).ref() not in seen:
            seen.add(tensor.ref())
            if tensor.op in ops_before and tensor.op.inputs and tensor.dtype.is_floating:
                needed.append(tensor)
            else:
                waiting += tensor.op.inputs
    return needed
