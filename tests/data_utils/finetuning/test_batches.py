import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.trained_models import MOODS, tiny_setup
from xlnet.data_utils.finetuning.batches import prediction_batches, training_batches
from xlnet.data_utils.finetuning.packing import pack_inputs, truncate_pair
from xlnet.tasks import classification
from xlnet.tasks.inputs import InputOptions, write_features
from xlnet.training.task import InputContext

BUCKETS = [6, 10, 16]


def cached(folder, for_training):
    task, mode = (
        classification.Task(setup=tiny_setup(), labels=MOODS, max_seq_length=16),
        "train" if for_training else "eval",
    )
    data = classification.Dataset(["." * (1 + i) for i in range(11)], [MOODS[i % 2] for i in range(11)])
    features = write_features(
        task, task.examples(data, mode), InputOptions(output_dir=folder), InputContext(mode)
    )
    return features, functools.partial(features.layout.decode, buckets=BUCKETS)


def test_a_pair_is_laid_out_as_in_the_release():
    assert pack_inputs([11, 12], [13]) == {
        "token_ids": [11, 12, 4, 13, 4, 3],
        "segment_ids": [0, 0, 0, 1, 1, 2],
    }


@given(st.integers(0, 30), st.integers(0, 30), st.integers(5, 40))
def test_a_pair_loses_pieces_from_the_longer_text_and_from_b_on_a_tie(first, second, length):
    a, b = list(range(first)), list(range(second))
    kept = truncate_pair([a[:], b[:]], length)
    while len(a) + len(b) + 3 > length:
        (a if len(a) > len(b) else b).pop()
    assert kept == [a, b]


def test_the_default_buckets_are_few_and_end_at_the_limit():
    assert [InputOptions().buckets(length) for length in (10, 50, 128)] == [
        [10],
        [16, 24, 50],
        [16, 32, 48, 64, 128],
    ]


def test_prediction_sees_each_row_once_in_the_smallest_bucket_that_holds_its_batch(tmp_path):
    batches = list(
        prediction_batches(*cached(tmp_path, False), batch_size=4, slots=range(4)).as_numpy_iterator()
    )
    assert [batch["token_ids"].shape for batch in batches] == [(4, 16), (4, 10), (4, 6)]
    assert np.concatenate([batch["index"][batch["is_real"]] for batch in batches]).tolist() == list(
        range(10, -1, -1)
    )
    assert all((batch["padding_mask"].sum(axis=1) == batch["index"] + 4).all() for batch in batches)


@pytest.mark.parametrize("start_step", [1, 3, 7])
def test_training_batches_follow_from_the_seed_and_step_on_any_host(tmp_path, start_step):
    def read(count, **arguments):
        dataset = training_batches(
            *cached(tmp_path, True), shuffle_buffer=8, batch_size=4, seed=0, **arguments
        )
        return np.array([batch["index"] for batch in dataset.take(count).as_numpy_iterator()])

    whole = read(11, slots=range(4), start_step=0)
    epochs = whole.reshape(4, 11)
    assert (np.sort(epochs) == np.arange(11)).all()
    assert len({tuple(epoch) for epoch in epochs}) == 4
    assert (read(4, slots=range(2, 4), start_step=start_step) == whole[start_step : start_step + 4, 2:]).all()


def test_no_autotuning_thread_is_left_to_hold_up_the_end_of_a_run(tmp_path):
    batches = prediction_batches(*cached(tmp_path, for_training=False), batch_size=4, slots=range(4))
    assert batches.prefetch(1).options().autotune.enabled is False


def test_a_damaged_cache_is_made_again(tmp_path):
    path = tmp_path / cached(tmp_path, True)[0].paths[0]
    whole = path.read_bytes()
    path.write_bytes(whole[:100] + b"?" + whole[101:])
    cached(tmp_path, True)
    assert path.read_bytes() == whole
