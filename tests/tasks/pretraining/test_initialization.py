"""What a model of the fast recipe knows before its first step."""

import numpy as np
import pytest

import xlnet
from tests.helpers.models import tiny_config
from tests.helpers.pretraining_runs import TINY_RUN, prepare_records, weights_of
from xlnet.data_utils.pretraining.batches import sample_text
from xlnet.tasks import pretraining
from xlnet.tasks.pretraining.initialization import token_vectors

pytestmark = pytest.mark.eager

FROM_THE_CORPUS = {"init_embeddings": True}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return prepare_records(tmp_path_factory.mktemp("initialization"), documents=8)


def initialized(folder, model_dir, config, **settings):
    records = pretraining.read(folder)
    task = pretraining.Task(config, records, **settings)
    estimator = xlnet.Estimator(task, xlnet.RunConfig(model_dir=str(model_dir)))
    estimator.train(task.input(records, batch_size=2), xlnet.OptimizerConfig(learning_rate=0, train_steps=1))
    return model_dir


def test_the_sample_holds_forward_text_once(folder):
    records = pretraining.read(folder)
    forward = [tuple(each["token_ids"][:16]) for each in records.examples() if not each["is_reversed"]]
    sample = list(map(tuple, sample_text(records, 10**6)))
    assert len(forward) - 64 < len(sample) <= len(forward)
    assert all(sample.count(row) <= forward.count(row) for row in sample)


def test_tokens_with_like_neighbours_get_like_vectors():
    rng = np.random.default_rng(0)
    kinds = (rng.integers(4, size=(300, 1)) + np.arange(20)) % 4  # each kind is followed by the next
    text = 10 * kinds + rng.integers(10, size=kinds.shape)
    counts = np.bincount(text.ravel(), minlength=45) + 1
    vectors = token_vectors(text, counts / counts.sum(), 4)
    np.testing.assert_allclose(np.mean(vectors**2, axis=1), 1)  # the five tokens that never occur too
    similarities = vectors[:40] @ vectors[:40].T - 9 * np.eye(40)
    assert np.array_equal(similarities.argmax(axis=1) // 10, np.arange(40) // 10)


@pytest.mark.parametrize("size", [1, 3])
def test_a_vocabulary_smaller_than_the_width_gets_vectors_too(size):
    vectors = token_vectors(np.arange(60).reshape(6, 10) % size, np.full(size, 1 / size), 8)
    np.testing.assert_allclose(np.mean(vectors**2, axis=1), 1)


@pytest.mark.slow
def test_flags_and_python_start_from_the_unigram_distribution_and_a_loaded_model_stays(
    xlnet_command, folder, tmp_path
):
    flags = TINY_RUN | FROM_THE_CORPUS | {"record_info_dir": folder, "train_steps": 1, "learning_rate": 0}
    xlnet_command("pretrain", **flags, model_dir=tmp_path / "flags")
    weights = weights_of(tmp_path / "flags")
    config = tiny_config(n_token=200, n_layer=1, untie_r=False, ff_activation="relu")
    np.testing.assert_equal(
        weights_of(initialized(folder, tmp_path / "python", config, **FROM_THE_CORPUS)), weights
    )
    counts = np.bincount(sample_text(pretraining.read(folder), 10**6).ravel(), minlength=200) + 1
    assert np.ptp(weights["lm/bias"] - np.log(counts)) < 1e-5

    xlnet_command("pretrain", **flags, init_checkpoint=tmp_path / "flags", model_dir=tmp_path / "later")
    np.testing.assert_equal(weights_of(tmp_path / "later"), weights)
