"""Muon against its formulas. tests/test_reference.py holds Adam against the release."""

import keras
import numpy as np
import pytest
from keras import ops

from xlnet import InputError, OptimizerConfig, engines
from xlnet.training.optimizer import Gradients, Optimizer, Weight
from xlnet.training.update_rules import orthogonalized

pytestmark = pytest.mark.both_engines

MUON = OptimizerConfig(
    optimizer="muon", learning_rate=0.1, train_steps=10**9, weight_decay=0.5, clip=0, adam_epsilon=1e-8
)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("shape", [(6, 20), (20, 6)])
def test_orthogonalizing_keeps_the_singular_vectors_and_evens_out_their_values(shape, dtype):
    u, _, v = np.linalg.svd(np.random.default_rng(0).normal(size=shape), full_matrices=False)
    matrix = u @ np.diag([1e-3, 5e-4, 3e-4, 1e-4, 1e-4, 5e-5]) @ v
    values = u.T @ np.asarray(orthogonalized(ops.array(matrix, "float32"), dtype)) @ v.T
    assert np.all((np.diag(values) > 0.65) & (np.diag(values) < 1.25))
    np.testing.assert_allclose(values, np.diag(np.diag(values)), atol=1e-4 if dtype == "float32" else 0.1)


def test_muon_moves_each_matrix_by_its_own_momentum_and_the_rest_by_adam():
    rng = np.random.default_rng(0)
    expected = {"a": rng.normal(size=(3, 2, 6)), "b": rng.normal(size=(3, 2, 6)), "bias": rng.normal(size=4)}
    weights = {
        name: Weight(
            keras.Variable(value.astype("float32")),
            decays=value.ndim > 1,
            is_hidden_matrix=value.ndim > 1,
        )
        for name, value in expected.items()
    }
    optimizer = Optimizer(MUON, weights, engines.local(), "float32")
    assert sorted(optimizer.slots) == ["adam_m/bias", "adam_v/bias", "muon_m/a", "muon_m/b"]

    def update(gradients, step):
        dense = [ops.array(gradient, "float32") for gradient in gradients.values()]
        optimizer.update(Gradients(dense, ops.zeros(())), ops.ones(()), ops.array(step))

    m, v = dict.fromkeys(expected, 0), 0
    for step in range(3):
        update({name: np.full(value.shape, np.nan) for name, value in expected.items()}, step)  # skipped
        update(gradients := {name: rng.normal(size=value.shape) for name, value in expected.items()}, step)
        for name in "ab":
            m[name] = 0.95 * m[name] + gradients[name]
            ahead = ops.array((0.95 * m[name] + gradients[name]).reshape(3, 12), "float32")
            direction = 2 * np.asarray(orthogonalized(ahead, "float32")).reshape(3, 2, 6)
            expected[name] -= 0.1 * (direction + 0.5 * expected[name])
        m["bias"], v = 0.9 * m["bias"] + 0.1 * gradients["bias"], 0.98 * v + 0.02 * gradients["bias"] ** 2
        expected["bias"] -= 0.1 * m["bias"] / (1 - 0.9 ** (step + 1)) / np.sqrt(v / (1 - 0.98 ** (step + 1)))
    for name, weight in weights.items():
        np.testing.assert_allclose(weight.variable.numpy(), expected[name], atol=1e-5)


def test_muon_is_refused_where_it_would_move_nothing():
    with pytest.raises(InputError, match="trains none"):
        Optimizer(MUON, {"bias": Weight(None)}, engines.local(), "float32")
