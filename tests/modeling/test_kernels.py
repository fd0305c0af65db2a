"""Each kernel against the formula in its docstring, in values and gradients."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from xlnet.modeling import kernels
from xlnet.modeling.kernels import dropout
from xlnet.modeling.streams import AttentionInputs

SEED = 7


def assert_same_function(kernel, formula, *shapes):
    rng = np.random.default_rng(0)
    inputs = [tf.constant(rng.normal(size=shape), tf.float32) for shape in shapes]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        actual, expected = kernel(*inputs), formula(*inputs)
    assert actual.shape == expected.shape
    assert_allclose(actual, expected, atol=1e-5)
    upstream = tf.constant(rng.normal(size=expected.shape), tf.float32)
    gradients = [tape.gradient(output, inputs, upstream, "zero") for output in (actual, expected)]
    for gradient, expected_gradient in zip(*gradients, strict=True):
        assert_allclose(gradient, tf.convert_to_tensor(expected_gradient), atol=1e-5)


def einsum(equation):
    return lambda *operands: tf.einsum(equation, *operands)


def dropout_scale(shape, seed, name):
    """What dropout at a rate of 0.25 multiplies by."""
    return dropout(tf.ones(shape), 0.25, seed, name)


@pytest.mark.usefixtures("device_kernels")
@pytest.mark.parametrize(("inner", "outer"), [(4, 6), (3, 5), (9, 2), (2, 9), (1, 1)])
def test_matmuls(inner, outer):
    """The gradient's form depends on which side is narrower, and on whether its width is even."""
    batched, flat = (2, 3, 5, inner), (2, 5, inner)
    assert_same_function(kernels.matmul, einsum("bnik,bnkj->bnij"), batched, (2, 3, inner, outer))
    assert_same_function(kernels.matmul_transposed, einsum("bnik,bnjk->bnij"), batched, (2, 3, outer, inner))
    assert_same_function(kernels.linear, einsum("btd,dnh->btnh"), flat, (inner, 1, outer))
    assert_same_function(kernels.linear_transposed, einsum("btd,vd->btv"), flat, (outer, inner))


@pytest.mark.usefixtures("device_kernels")
def test_project_keys_last():
    assert_same_function(
        lambda memory, h, kernel: kernels.project_keys_last([memory, h], kernel),
        lambda memory, h, kernel: tf.einsum("bkd,dnh->bnhk", tf.concat([memory, h], axis=1), kernel),
        (2, 3, 6),
        (2, 4, 6),
        (6, 2, 5),
    )


@pytest.mark.usefixtures("device_kernels")
def test_fusion_barrier():
    assert_same_function(kernels.fusion_barrier, tf.identity, (2, 3, 4))
    assert not np.isfinite(kernels.fusion_barrier(tf.constant([np.inf, -np.inf, np.nan]))).any()


def test_the_choice_of_kernels_follows_the_devices_from_call_to_call(monkeypatch):
    results = []
    for device in ("cpu:0", "tpu:0", "cpu:0"):
        monkeypatch.setattr("keras.distribution.list_devices", lambda device=device: [device])
        results.append(float(kernels.fusion_barrier(tf.constant(np.inf))))
    assert_array_equal(results, [np.nan, np.inf, np.nan])


def test_forward_only_leaves_the_custom_gradients_out_of_a_graph():
    def has_custom_gradient():
        graph = tf.function(kernels.matmul).get_concrete_function(tf.ones([2, 2]), tf.ones([2, 2])).graph
        return any("_gradient_op_type" in op.node_def.attr for op in graph.get_operations())

    with kernels.forward_only():
        assert not has_custom_gradient()
    assert has_custom_gradient()


@pytest.mark.parametrize("directions", [1, 2])
@pytest.mark.parametrize("is_consecutive", [False, True])
@pytest.mark.parametrize(("seq_len", "memory_len"), [(1, 0), (8, 3), (9, 0), (65, 2)])  # 0 to 3 octal digits
def test_relative_scores(seq_len, memory_len, is_consecutive, directions):
    key_len = memory_len + seq_len
    positions, first = np.stack([np.arange(seq_len), np.arange(seq_len)[::-1]]).astype("int32"), None
    if is_consecutive:
        positions, first = positions[:1], 0
    inputs = AttentionInputs(tf.ones([2, seq_len, key_len], tf.bool), None, tf.constant(positions), first)
    columns = np.broadcast_to(seq_len - 1 - positions[..., None] + np.arange(key_len), (2, seq_len, key_len))

    def formula(query, position_keys):
        of_example = tf.gather(position_keys, np.arange(2) % directions)
        return tf.einsum("bnqh,bnhqk->bnqk", query, tf.gather(of_example, columns, axis=3, batch_dims=1))

    assert_same_function(
        lambda query, position_keys: kernels.relative_scores(query / 8, position_keys, inputs),
        lambda query, position_keys: formula(query / 8, position_keys),
        (2, 2, seq_len, 3),
        (directions, 2, 3, key_len + seq_len),
    )


def test_take_positions():
    positions = tf.constant([[4, 0, 4], [1, 5, 2]])  # 5 is past the end
    assert_same_function(
        lambda x: kernels.take_positions(x, positions),
        lambda x: tf.gather(tf.pad(x, [[0, 0], [0, 1], [0, 0]]), positions, batch_dims=1),
        (2, 5, 3),
    )


@pytest.mark.usefixtures("device_kernels")
@pytest.mark.parametrize("seed", [None, SEED])
def test_the_backward_pass_repeats_the_dropout_of_the_forward_pass(seed):
    scale = dropout_scale((2, 3, 4, 5), seed, "probabilities")
    assert_same_function(
        lambda probs, value: kernels.weighted_values(probs, value, 0.25, seed),
        lambda probs, value: tf.einsum("bnqk,bnhk->bnqh", probs * scale, value),
        (2, 3, 4, 5),
        (2, 3, 6, 5),
    )
    scale = dropout_scale((2, 4, 6), seed, "activation")
    assert_same_function(
        lambda x, kernel: kernels.activated_linear(x, kernel, tf.tanh, 0.25, seed),
        lambda x, kernel: tf.einsum("btf,fd->btd", tf.tanh(x) * scale, kernel),
        (2, 4, 6),
        (6, 3),
    )


def test_log_softmax_at():
    labels = tf.constant([[0, 6, 3], [2, 2, 5]])
    assert_same_function(
        lambda logits: kernels.log_softmax_at(logits, labels),
        lambda logits: -tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits),
        (2, 3, 7),
    )
    assert kernels.log_softmax_at(tf.constant([1000.0, 0.0]), tf.constant(1)) == -1000


def test_dropout_masks_have_their_rate_and_no_pattern():
    ones = tf.ones([4, 128, 512])
    first, second, elsewhere = (
        dropout(ones, 0.25, tf.constant(s), name).numpy() for s, name in ((1, "a"), (2, "a"), (1, "b"))
    )
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.003)
    assert first.mean() == pytest.approx(1, abs=0.005)
    for other in (second, elsewhere, *(np.roll(first, 1, axis) for axis in range(3))):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.008
    rows = np.corrcoef(first.reshape(512, 512))[np.triu_indices(512, 1)]
    assert rows.std() == pytest.approx(512**-0.5, rel=0.05)


def test_standardized():
    def formula(x):
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return (x - mean) / tf.sqrt(variance + 0.1)

    assert_same_function(lambda x: kernels.standardized(x, epsilon=0.1), formula, (2, 3, 5))
