import dataclasses
import os
import resource
from pathlib import Path

import msgspec
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

from tests.helpers.record_folders import (
    STORED_ORDER,
    STORED_TARGETS,
    identify,
    write_records,
    write_release_records,
)
from xlnet.data_utils.pretraining.batches import evaluation_batches, training_batches
from xlnet.data_utils.pretraining.finding import open_records
from xlnet.errors import InputError

COUNTS = [5, 5, 1, 1, 7, 7, 3, 3, 2, 2]  # 18 examples in each direction


def examples_of(counts):
    return [(span, number) for span, count in enumerate(counts) for number in range(count)]


def stacked(dataset):
    """Each feature as [steps, slots, ...], and `example` as [steps, slots, 2]."""
    batches = list(dataset.as_numpy_iterator())
    features = {name: np.stack([batch[name] for batch in batches]) for name in batches[0]}
    return features | {"example": identify(features["token_ids"])}


def train(records, steps, batch_size=4, slots=None, start_step=0, seed=1):
    slots = slots or range(batch_size)
    batches = training_batches(records, batch_size=batch_size, slots=slots, start_step=start_step, seed=seed)
    return stacked(batches.take(steps))


def as_sorted_pairs(examples):
    return sorted(map(tuple, examples.reshape(-1, 2).tolist()))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("records"))
    write_records(folder, COUNTS)
    return folder


@pytest.fixture(scope="module")
def three_epochs(folder):
    return train(open_records([folder]), 27)


def test_each_epoch_reads_every_example_once_in_a_new_order(three_epochs):
    epochs = np.split(three_epochs["example"], 3)
    assert [as_sorted_pairs(epoch) for epoch in epochs] == [examples_of(COUNTS)] * 3
    assert len({epoch.tobytes() for epoch in epochs}) == 3


def test_odd_slots_read_reversed_spans(three_epochs):
    assert (three_epochs["example"][..., 0] % 2 == [0, 1, 0, 1]).all()


def test_memory_continues_exactly_where_the_text_does(three_epochs):
    for examples, follows_last_step in zip(
        *(np.split(three_epochs[k], 3) for k in ("example", "follows_last_step")), strict=True
    ):
        assert not follows_last_step[0].any()
        assert_array_equal(follows_last_step[1:], (examples[1:] == examples[:-1] + np.array([0, 1])).all(-1))


def test_the_first_pass_uses_the_stored_order_and_targets_and_later_ones_draw_anew(three_epochs, folder):
    for batches in (
        {name: x[:9] for name, x in three_epochs.items()},
        train(open_records([folder], resample=False), 12),
    ):
        assert (batches["order"] == STORED_ORDER).all()
        assert (batches["targets"] == [*STORED_TARGETS, -1]).all()
    assert len({order.tobytes() for order in three_epochs["order"][9:].reshape(-1, 16)}) == 18 * 4
    assert len({targets.tobytes() for targets in three_epochs["targets"][9:].reshape(-1, 4)}) > 18


def test_the_seed_changes_what_is_read(folder, three_epochs):
    assert (train(open_records([folder]), 27, seed=2)["example"] != three_epochs["example"]).any()


@pytest.mark.slow
def test_a_slot_gets_the_same_text_and_draws_on_any_host_and_after_any_resume(folder):
    records = open_records([folder], resample=True, num_predict=5)
    whole = train(records, 24)
    assert len({order.tobytes() for order in whole["order"].reshape(-1, 16)}) == 24 * 4
    assert whole["targets"].shape == (24, 4, 5)
    for slots, start in [(range(1, 4), 4), (range(2, 3), 17)]:
        for name, values in train(records, 24 - start, slots=slots, start_step=start).items():
            assert_array_equal(values, whole[name][start:, slots], name)


def test_a_late_resume_replays_nothing(folder):
    late = train(open_records([folder]), 9, start_step=9 * 10**12)
    assert as_sorted_pairs(late["example"]) == examples_of(COUNTS)


def test_another_perm_size_redraws_the_order_alone(folder):
    batches = train(open_records([folder], perm_size=4), 3)
    assert (batches["order"] // 4 == np.arange(16) % 8 // 4).all()
    assert (batches["targets"] == [*STORED_TARGETS, -1]).all()


def test_without_bi_data_only_forward_spans_are_read(folder):
    examples = train(open_records([folder], bi_data=False), 6, batch_size=3)["example"]
    assert as_sorted_pairs(examples) == [pair for pair in examples_of(COUNTS) if pair[0] % 2 == 0]


def test_bi_data_refuses_an_odd_batch(folder):
    with pytest.raises(InputError, match=r" 3,.*bi_data"):
        train(open_records([folder]), 1, batch_size=3)


def test_slots_share_a_span_at_different_offsets_on_any_file_system(caplog):
    write_records("ram://one-run", [11], bi_data=False)
    numbers = train(open_records(["ram://one-run"]), 4, batch_size=3)["example"][..., 1]
    assert numbers.T.tolist() == [[0, 1, 2, 3], [3, 4, 5, 6], [7, 8, 9, 10]]
    assert "slots share spans" in caplog.text


def test_shapes_are_static_and_no_python_is_called(folder):
    batches = evaluation_batches(open_records([folder], resample=True), batch_size=4, slots=range(1, 4))
    assert {name: (spec.shape, spec.dtype) for name, spec in batches.element_spec.items()} == {
        **dict.fromkeys(["token_ids", "segment_ids", "order"], ([3, 16], tf.int32)),
        **dict.fromkeys(["follows_last_step", "is_real"], ([3], tf.bool)),
        "targets": ([3, 4], tf.int32),
        "is_next": ([3], tf.int32),
    }
    graph = batches._as_serialized_graph().numpy()
    assert b"TFRecordDatasetV2" in graph
    assert b"PyFunc" not in graph


@pytest.mark.slow
def test_evaluation_scores_each_example_once_with_the_same_draws_at_any_batch_size(tmp_path):
    counts = [5, 2, 1, 1, 7]  # the directions differ in length
    write_records(tmp_path, counts)
    records = open_records([str(tmp_path)], resample=True)
    draws = []
    for batch_size, hosts in [(4, [range(1), range(1, 4)]), (40, [range(40)])]:
        parts = [stacked(evaluation_batches(records, batch_size=batch_size, slots=slots)) for slots in hosts]
        whole = {name: np.concatenate([part[name] for part in parts], axis=1) for name in parts[0]}
        is_real = whole["is_real"]
        assert as_sorted_pairs(whole["example"][is_real]) == examples_of(counts)
        assert (whole["targets"][~is_real] == -1).all()
        assert not whole["follows_last_step"][~is_real].any()
        draws.append(
            sorted(np.concatenate([whole[k][is_real] for k in ("example", "targets", "order")], 1).tolist())
        )
    assert draws[0] == draws[1]


@pytest.mark.slow
def test_the_papers_batch_gives_each_slot_to_exactly_one_host(tmp_path):
    counts = [128] * 64
    write_records(tmp_path, counts)
    records = open_records([str(tmp_path)])
    hosts = [range(start, start + 128) for start in range(0, 8192, 128)]
    whole = train(records, 1, batch_size=8192, start_step=400_000)["example"][0]
    assert as_sorted_pairs(whole) == examples_of(counts)
    # Each pipeline is slow to trace, so two hosts stand for the 64.
    for slots in (hosts[37], hosts[63]):
        own = train(records, 1, batch_size=8192, slots=slots, start_step=400_000)["example"][0]
        assert_array_equal(own, whole[slots])


def test_a_host_opens_only_its_own_slots_shards(tmp_path):
    write_records(tmp_path, [2] * 6, bi_data=False)
    records = open_records([str(tmp_path)])
    os.remove(records.shards[0].name)
    examples = stacked(evaluation_batches(records, batch_size=2, slots=range(1, 2)))["example"]
    assert as_sorted_pairs(examples) == examples_of([2] * 6)[6:]


@pytest.mark.slow
def test_a_batch_may_have_more_slots_than_the_usual_limit_of_open_files(folder):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        examples = train(open_records([folder]), 1, batch_size=360)["example"]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert as_sorted_pairs(examples) == sorted(examples_of(COUNTS) * 10)


@pytest.mark.slow
def test_a_million_spans_fit(tmp_path):
    write_records(tmp_path, [2, 2])
    records = open_records([str(tmp_path)])
    shard = msgspec.structs.replace(records.shards[0], spans=records.shards[0].spans * 500_000)
    batches = train(dataclasses.replace(records, shards=(shard,)), 2, batch_size=8192, slots=range(128))
    assert (batches["example"][0, :, 1] != batches["example"][1, :, 1]).all()


def cut_between_records(path, content):
    path.write_bytes(content[: len(content) * 2 // 3])


def flip_a_bit(path, content):
    path.write_bytes(content[:200] + bytes([content[200] ^ 1]) + content[201:])


@pytest.mark.slow
@pytest.mark.parametrize("damage", [cut_between_records, flip_a_bit, lambda path, _: path.unlink()])
def test_a_damaged_shard_is_named_before_any_slot_shifts(tmp_path, damage):
    write_records(tmp_path, [4] * 6, bi_data=False)
    records = open_records([str(tmp_path)])
    batches = training_batches(records, batch_size=2, slots=range(2), start_step=0, seed=0).take(12)
    intact, seen = stacked(batches)["token_ids"], []
    path = Path(records.shards[1].name)
    damage(path, path.read_bytes())
    with pytest.raises(tf.errors.OpError, match=path.name):
        seen.extend(batch["token_ids"].tolist() for batch in batches.as_numpy_iterator())
    assert seen == intact[: len(seen)].tolist()


def test_the_releases_slots_are_remapped_and_get_new_orders(tmp_path):
    write_release_records(tmp_path, batch_size=8, cores=2, batches=5)
    batches = train(open_records([str(tmp_path)]), 8, batch_size=8, start_step=2)
    slots, numbers = np.moveaxis(batches["example"], -1, 0)
    assert (np.sort(slots[:, 0::2]) == [0, 1, 4, 5]).all()
    assert (np.sort(slots[:, 1::2]) == [2, 3, 6, 7]).all()
    assert (numbers.T == [2, 3, 4, 0, 1, 2, 3, 4]).all()
    assert_array_equal(batches["follows_last_step"], numbers > 0)
    assert (batches["targets"] == [*STORED_TARGETS, -1]).all()  # the chosen <sep> is no target
    assert len({order.tobytes() for order in batches["order"].reshape(-1, 16)}) == 64


@pytest.mark.slow
def test_an_epoch_of_the_releases_own_records_is_as_in_the_release(shared):
    records = open_records([str(shared / "reference" / "records")], split="train")
    batches = train(records, 386, batch_size=8)
    assert np.flatnonzero(~batches["follows_last_step"].all(axis=1)).tolist() == [0, 385]
    stored = np.array([example["token_ids"] for example in records.examples()]).reshape(385, 8, 64)
    for direction, slots in enumerate([range(4), range(4, 8)]):
        read = [batches["token_ids"][:385, slot].tolist() for slot in range(direction, 8, 2)]
        assert sorted(read) == sorted(stored[:, slot].tolist() for slot in slots)
