"""Folders of made-up pretraining records, in which every example says which one it is."""

import json
import os

import numpy as np
import tensorflow as tf

from tests.helpers.prepared import record_settings
from tests.helpers.vocabularies import small_vocabulary
from xlnet import files
from xlnet.data_utils.pretraining.manifest import Manifest, RecordSpan, Shard, write_manifest
from xlnet.data_utils.pretraining.records import serialize_records
from xlnet.data_utils.tokenizer import Tokenizer

FIRST_ID = 10
STORED_ORDER = [*range(7, -1, -1)] * 2
STORED_TARGETS = [3, 9, 10]


def example_ids(span, number):
    return [FIRST_ID + span, FIRST_ID + number, *range(20, 34)]


def identify(token_ids):
    """[..., 2]: each example's span, and its number in the span."""
    return token_ids[..., :2] - FIRST_ID


def write_records(folder, counts, *, split="train", pass_id=0, task=0, num_task=1, **changes):
    """Writes a span for each count, three to a shard. With bi_data the odd spans are reversed."""
    tokenizer = Tokenizer(small_vocabulary())
    defaults = {"seq_len": 16, "reuse_len": 8, "num_predict": 4, "perm_size": 8}
    settings = record_settings(**defaults | changes, vocab_sha256=tokenizer.sha256)
    folder = os.path.join(folder, "tfrecords")
    stem = "-".join(map(str, [split, task, pass_id, *changes.values()]))
    files.write_bytes(os.path.join(folder, "spiece.model"), tokenizer.model_bytes)
    shards = []
    for first in range(0, len(counts), 3):
        name, spans, size = f"{stem}-{first // 3}.tfrecords", [], 0
        with tf.io.TFRecordWriter(os.path.join(folder, name)) as writer:
            for span, count in enumerate(counts[first : first + 3], first):
                spans.append(RecordSpan(size, count, settings.bi_data and span % 2 == 1))
                batch = {
                    "token_ids": [example_ids(span, number) for number in range(count)],
                    "segment_ids": np.zeros([count, 16]),
                    "order": [STORED_ORDER] * count,
                    "targets": [STORED_TARGETS] * count,
                    "is_next": np.ones([count, 1]),
                }
                for record in serialize_records(batch):
                    writer.write(record)
                    size += len(record) + 16  # its length and two checksums
        shards.append(Shard(name, sum(span.count for span in spans), size, tuple(spans)))
    manifest = Manifest(settings, split, task, pass_id, tuple(shards), num_task, seed=0)
    write_manifest(os.path.join(folder, f"{stem}.manifest.json"), manifest)


def write_release_records(folder, *, batch_size=8, cores=2, batches=5):
    """Writes what the release would, with a slot as a span. Returns the shard's path."""
    stem = f"train-0-0.bsz-{batch_size}.seqlen-16.reuse-8.bi.alpha-6.beta-1.fnp-4"
    shard = folder / "tfrecords" / f"{stem}.tfrecords"
    shard.parent.mkdir(parents=True)
    corpus = {"vocab_size": 200, "bsz_per_host": batch_size, "num_core_per_host": cores, "use_eod": True}
    (folder / "corpus_info.json").write_text(json.dumps(corpus))
    info = {"filenames": [f"elsewhere/{shard.name}"], "num_batch": batches}
    (shard.parent / f"record_info-{stem}.json").write_text(json.dumps(info))
    with tf.io.TFRecordWriter(str(shard)) as writer:
        for number, slot in np.ndindex(batches, batch_size):
            ids = [*example_ids(slot, number)[:-2], 4, 3]
            is_masked = [int(position in (*STORED_TARGETS, 14)) for position in range(16)]
            features = {"input": ids, "target": ids, "seg_id": [0] * 16, "is_masked": is_masked, "label": [1]}
            example = tf.train.Example()
            for name, values in features.items():
                example.features.feature[name].int64_list.value[:] = values
            writer.write(example.SerializeToString())
    return shard
