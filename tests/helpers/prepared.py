"""Small settings for records, and a plain reader of prepared folders."""

import os

import numpy as np
import tensorflow as tf

from xlnet.data_utils.pretraining.manifest import RecordSettings, read_manifest


def record_settings(**changes):
    settings = {
        "seq_len": 32,
        "reuse_len": 16,
        "num_predict": 6,
        "perm_size": 16,
        "bi_data": True,
        "mask_alpha": 6,
        "mask_beta": 1,
        "span_unit": "piece",
        "use_eod": True,
        "uncased": False,
        "keep_accents": False,
        "vocab_size": 200,
        "vocab_sha256": "0" * 64,
    }
    return RecordSettings(**settings | changes)


def plain_parse(record):
    features = tf.train.Example.FromString(record).features.feature
    return {name: np.array(feature.int64_list.value) for name, feature in features.items()}


def find_manifests(save_dir):
    return sorted(tf.io.gfile.glob(f"{save_dir}/tfrecords/*.manifest.json"))


def read_spans(folder):
    """Yields (record span, its examples), opening each at the offset that the manifest gives."""
    for path in find_manifests(str(folder)):
        for shard in read_manifest(path).shards:
            with tf.io.gfile.GFile(os.path.join(os.path.dirname(path), shard.name), "rb") as file:
                content = file.read()
            assert len(content) == shard.size
            for span in shard.spans:
                examples, offset = [], span.offset
                for _ in range(span.count):
                    length = int.from_bytes(content[offset : offset + 8], "little")
                    examples.append(plain_parse(content[offset + 12 : offset + 12 + length]))
                    offset += length + 16
                yield span, examples


def read_examples(folder):
    return [example for _, examples in read_spans(folder) for example in examples]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
