"""One trace for all layers, cut into a forward and a backward pass. For Base it saves 20 s of a run's start."""

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from xlnet.engines.base import Function

_FEWEST_REPEATS = 3  # cutting a trace costs about as much as making another


def shared_trace(run: Function, repeats: int, seed: Any, x: Any) -> Function | None:
    """Returns `run(seed, x, *others)`, whose output has the shape of `x`, or None if plain calls are quicker."""
    if repeats < _FEWEST_REPEATS or seed is None or tf.executing_eagerly() or not _can_record():
        return None
    passes = functools.cache(functools.partial(_two_passes, run))

    @tf.custom_gradient
    def traced(*arguments: tf.Tensor) -> tuple[tf.Tensor, Function]:
        forward, backward = passes(*(tf.TensorSpec(each.shape, each.dtype) for each in arguments))
        values = [*map(tf.stop_gradient, arguments)]  # or the tape would differentiate `forward` too
        output, *activations = forward(*values)
        return output, lambda upstream: [None, *backward(upstream, *values, *activations)]

    return lambda *tensors: traced(*map(tf.convert_to_tensor, tensors))


def _can_record() -> bool:
    """No tape records in the forward pass of a caller's `keras.remat`, where a traced gradient would be zero."""
    with tf.GradientTape() as tape:
        tape.watch(probe := tf.zeros(()))
        negated = -probe
    return tape.gradient(negated, probe) is not None


def _two_passes(run: Function, *specs: tf.TensorSpec) -> tuple[Function, Function]:
    """Traces `run` and its gradient as one graph, and cuts that in two.

    The gradient of a plain `tf.function` gets its shapes and axes from the forward pass. XLA then takes every
    input for a constant, and compiles again at each step. Here only floats pass between the two.
    """
    traced: dict[str, Any] = {}

    def both_passes(upstream: tf.Tensor, seed: tf.Tensor, *inputs: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            output = run(seed, *inputs)
        traced.update(output=output, forward_ops=set(output.graph.get_operations()))
        traced.update(gradients=tape.gradient(output, inputs, upstream, unconnected_gradients="zero"))

    graph = tf.compat.v1.wrap_function(both_passes, [specs[1], *specs])
    upstream, *arguments = graph.inputs[: 1 + len(specs)]
    activations = _floats_needed(traced["gradients"], traced["forward_ops"], given=graph.inputs)
    forward = graph.prune(arguments, [traced["output"], *activations])
    backward = graph.prune([upstream, *arguments, *activations], list(traced["gradients"]))
    # The first cut leaves a dead copy of the forward pass behind, with placeholders that a TPU has no kernel for.
    return forward, backward.prune(backward.inputs[: 1 + len(specs) + len(activations)], backward.outputs)


def _floats_needed(results: Sequence[Any], ops_before: set[Any], given: Sequence[Any]) -> list[tf.Tensor]:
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
