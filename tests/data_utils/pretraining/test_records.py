from pathlib import Path

import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.prepared import find_manifests, plain_parse, read_spans, record_settings
from xlnet.data_utils.pretraining.manifest import read_manifest
from xlnet.data_utils.pretraining.records import parse_records, serialize_records
from xlnet.data_utils.tokenizer import Tokenizer

STORED = Path(__file__).parents[2] / "stored/records-v1"
SETTINGS = record_settings()


@given(st.lists(st.integers(0, 6), min_size=1, max_size=4))
def test_records_come_back_as_they_were_written(target_counts):
    rng, rows = np.random.default_rng(0), len(target_counts)
    batch = {name: rng.integers(2**31, size=(rows, 32)) for name in ("token_ids", "segment_ids", "order")}
    batch["is_next"] = rng.integers(2, size=(rows, 1))
    batch["targets"] = np.where(np.arange(6) < np.array(target_counts)[:, None], np.arange(6), -1)

    records = serialize_records(batch)
    np.testing.assert_equal({k: v.numpy() for k, v in parse_records(records, SETTINGS).items()}, batch)
    assert [plain_parse(r)["targets"].tolist() for r in records] == [list(range(n)) for n in target_counts]
    assert serialize_records(dict(reversed(batch.items()))) == records


def test_parsed_shapes_are_static():
    parse = tf.function(lambda records: parse_records(records, SETTINGS))
    outputs = parse.get_concrete_function(tf.TensorSpec([4], tf.string)).structured_outputs
    assert {tensor.dtype for tensor in outputs.values()} == {tf.int32}
    assert {name: tensor.shape for name, tensor in outputs.items()} == {
        "token_ids": [4, 32],
        "segment_ids": [4, 32],
        "order": [4, 32],
        "targets": [4, 6],
        "is_next": [4, 1],
    }


def test_stored_records_of_version_1_still_open():
    [path] = find_manifests(str(STORED))
    manifest = read_manifest(path)
    tokenizer = Tokenizer.from_file(str(STORED / "tfrecords/spiece.model"))
    assert manifest.settings == record_settings(vocab_sha256=tokenizer.sha256)

    records = list(tf.data.TFRecordDataset(str(STORED / "tfrecords" / manifest.shards[0].name)))
    parsed = parse_records(tf.stack(records), manifest.settings)
    assert len(records) == manifest.count
    assert tokenizer.decode(parsed["token_ids"][0]).startswith("The quiet cat watches the river again")
    [(forward, _), (backward, examples)] = read_spans(STORED)
    assert (forward.is_reversed, backward.is_reversed) == (False, True)
    np.testing.assert_equal(parsed["order"][forward.count].numpy(), examples[0]["order"])
