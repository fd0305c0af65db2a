"""A loaded model answers on JAX as on TensorFlow, and exports from either."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf

import xlnet
from tests.helpers.engines import on_tensorflow
from tests.helpers.model_calls import CALLS, TEXTS, results_of_calls
from tests.helpers.trained_models import write_trained
from xlnet.tasks import classification

pytestmark = [pytest.mark.jax, pytest.mark.slow]


@pytest.mark.parametrize("kind", CALLS)
def test_every_method_gives_tensorflows_results(tmp_path, kind):
    folder = write_trained(kind, tmp_path, n_layer=2)
    ours, theirs = results_of_calls(folder, kind), on_tensorflow(results_of_calls, folder, kind)
    assert len(ours) > len(TEXTS)
    assert ours == pytest.approx(theirs, abs=1e-4)


def test_batches_come_in_few_sizes_and_their_padding_is_dropped(tmp_path):
    model, sizes = xlnet.load(write_trained("pretraining", tmp_path), batch_size=6), []

    def note_size(batch):
        sizes.append(len(batch["token_ids"]))
        return batch

    for count in (1, 3, 5, 9):
        outputs = model._runner.run(note_size, [{"token_ids": [n]} for n in range(count)])
        assert [each["token_ids"][0] for each in outputs] == list(range(count))
    assert sizes == [1, 4, 6, 6, 4]


def test_a_classifier_exports_as_a_saved_model_and_as_onnx(tmp_path):
    model = xlnet.load(write_trained("classification", tmp_path / "model"))
    expected = [each.logits for each in model.predict(TEXTS)]
    model.export(tmp_path / "onnx", format="onnx")
    np.testing.assert_allclose(
        [each.logits for each in xlnet.load(tmp_path / "onnx").predict(TEXTS)], expected, atol=1e-5
    )
    model.export(tmp_path / "saved")
    pytest.importorskip("tensorflow_text")
    serve = tf.saved_model.load(str(tmp_path / "saved")).signatures["serving_default"]
    np.testing.assert_allclose(serve(text=tf.constant(TEXTS))["logits"], expected, atol=1e-5)


def test_a_task_that_only_this_process_knows_exports_with_its_head(tmp_path):
    @dataclasses.dataclass(kw_only=True, eq=False)
    class Doubled(classification.Task):
        def build_head(self):
            read = (head := super().build_head()).read
            head.read = lambda *inputs: 2 * read(*inputs)
            return head

    task = Doubled.from_pretrained(write_trained("classification", tmp_path / "model"))
    estimator = xlnet.Estimator(task, xlnet.RunConfig(num_core_per_host=2, shard_state=True))
    estimator.export(tmp_path / "saved", raw_text=False)
    expected = xlnet.load(tmp_path / "model").predict(TEXTS[0])
    inputs = {name: tf.constant([ids]) for name, ids in task.pack(TEXTS[0]).items()}
    serve = tf.saved_model.load(str(tmp_path / "saved")).signatures["ids"]
    doubled = serve(**inputs, padding_mask=tf.ones_like(inputs["token_ids"]))["logits"]
    np.testing.assert_allclose(doubled[0], 2 * np.array(expected.logits), atol=1e-5)
