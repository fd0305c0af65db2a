"""The format of a pretraining record: a `tf.train.Example` of int64 features.

token_ids    [T]    `[R reused tokens] A <sep> B <sep> <cls>`
segment_ids  [T]    0 through the first <sep>, 1 through the second, 2 for <cls>
order        [T]    each position's rank within its part: the factorization order
targets      [<=P]  the positions to predict, ascending
is_next      [1]    whether B continues A
"""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Mapping

import numpy as np

from xlnet.data_utils.pretraining.manifest import RecordSettings
from xlnet.lazy_tensorflow import tf

NO_TARGET = -1


def serialize_records(batch: Mapping[str, np.ndarray]) -> list[bytes]:
    """Returns a record for each example: the inverse of `parse_records`. Equal arrays give equal bytes."""
    features = {name: np.asarray(values, np.int64).tolist() for name, values in batch.items()}
    features["targets"] = [[p for p in targets if p != NO_TARGET] for targets in features["targets"]]
    records = []
    for values in zip(*features.values(), strict=True):
        example = tf.train.Example()
        for name, value in zip(features, values, strict=True):
            example.features.feature[name].int64_list.value[:] = value
        records.append(example.SerializeToString(deterministic=True))
    return records


def as_file_content(records: Iterable[bytes]) -> bytes:
    """Returns records as they stand in a TFRecord file. Two such runs of bytes, joined, are a file too."""
    path = f"ram://xlnet-{uuid.uuid4().hex}"
    try:
        with tf.io.TFRecordWriter(path) as writer:
            for record in records:
                writer.write(record)
        with tf.io.gfile.GFile(path, "rb") as file:
            return file.read()
    finally:
        tf.io.gfile.remove(path)


def parse_records(serialized: tf.Tensor, settings: RecordSettings) -> dict[str, tf.Tensor]:
    """Turns [B] records into int32 tensors [B, T], [B, P] and [B, 1], with targets padded by NO_TARGET."""
    lengths = dict.fromkeys(("token_ids", "segment_ids", "order"), settings.seq_len) | {"is_next": 1}
    features = {name: tf.io.FixedLenFeature([length], tf.int64) for name, length in lengths.items()}
    features["targets"] = tf.io.FixedLenSequenceFeature([], tf.int64, True, default_value=NO_TARGET)
    batch = tf.io.parse_example(serialized, features)

    missing = settings.num_predict - tf.shape(batch["targets"])[1]
    targets = tf.pad(batch["targets"], [[0, 0], [0, missing]], constant_values=NO_TARGET)
    batch["targets"] = tf.ensure_shape(targets, [batch["is_next"].shape[0], settings.num_predict])
    return {name: tf.cast(values, tf.int32) for name, values in batch.items()}
