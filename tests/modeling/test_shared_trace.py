"""A deep model's layers share one trace in an engine's graph, and run one by one outside it."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.helpers.models import random_ids, tiny_backbone, tiny_config, tiny_language_model
from tests.helpers.reference_cases import GRADIENT_TOLERANCE, assert_close
from xlnet import engines
from xlnet.modeling.block import TwoStreamBlock
from xlnet.modeling.language_model import log_probabilities

pytestmark = pytest.mark.slow

RANDOM = np.random.default_rng(0)
INPUTS = {
    "token_ids": random_ids(2, 8),
    "segment_ids": RANDOM.integers(0, 2, (2, 8)),
    "order": RANDOM.integers(0, 8, (2, 8)),
    "positions": np.array([[1, 6], [0, 4]]),
    "memory": list(RANDOM.normal(size=(4, 2, 3, 16)).astype("float32")),
}


def loss_and_gradients_of(untie_r=True, **options):
    model = tiny_language_model(tiny_config(n_layer=4, untie_r=untie_r), bi_data=True, reuse_len=4, **options)

    def compute(inputs, seed):
        def mean_loss(_):
            loss = -tf.reduce_mean(log_probabilities(model(inputs, seed=seed)["logits"], random_ids(2, 2)))
            return loss, loss

        loss, _, gradients = engines.local().gradients(mean_loss, tf.zeros(()), model.weights, ())
        return loss, gradients

    return compute


@pytest.mark.parametrize("settings", [{}, {"recompute": True, "untie_r": False}])
def test_it_gives_the_same_loss_and_gradients_with_dropout(settings):
    compute, inputs = loss_and_gradients_of(**settings), tf.nest.map_structure(tf.constant, INPUTS)
    loss, gradients = tf.function(compute, autograph=False)(inputs, tf.constant(5))
    expected_loss, expected = compute(inputs, tf.constant(5))
    assert_close(loss, expected_loss)
    for gradient, expected_gradient in zip(gradients, expected, strict=True):
        assert_close(gradient, expected_gradient, GRADIENT_TOLERANCE)


def test_only_two_layers_are_traced_and_another_seed_needs_no_other_program(monkeypatch):
    calls, call = [], TwoStreamBlock._residual
    monkeypatch.setattr(
        TwoStreamBlock, "_residual", lambda self, *rest: calls.append(self.name) or call(self, *rest)
    )
    compiled = tf.function(loss_and_gradients_of(), jit_compile=True, autograph=False)
    inputs = tf.nest.map_structure(tf.constant, INPUTS)
    first, second = (
        compiled.experimental_get_compiler_ir(inputs, tf.constant(seed))("hlo") for seed in (1, 2)
    )
    assert set(calls) == {"layer_0", "layer_3"}
    assert first == second


def test_keras_fits_a_deep_backbone_on_batches_of_any_shape():
    backbone = tiny_backbone(tiny_config(n_layer=4))
    token_ids = keras.Input((None,), dtype="int32")
    model = keras.Model(token_ids, backbone({"token_ids": token_ids})["hidden"][:, -1, :1])
    model.compile(keras.optimizers.SGD(0.1), "mse")
    batches = tf.data.Dataset.range(3, 6).map(lambda n: (tf.fill([n - 1, n], 9), tf.ones([n - 1, 1])))
    before = backbone.blocks[1].attention.w_value.numpy()
    assert np.isfinite(model.fit(batches, verbose=0).history["loss"]).all()
    assert np.abs(backbone.blocks[1].attention.w_value.numpy() - before).max() > 1e-4
