"""Training records in the release's format: what `do_prepro` writes, here and there.

Beside each file of ours lies metadata that says what it was made from. The release's files have none.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import logging
import os
import random
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from xlnet import files
from xlnet.data_utils.finetuning.cache import FeatureFiles, Stats, serialize
from xlnet.data_utils.finetuning.layout import Feature
from xlnet.data_utils.io.dataset_options import as_written
from xlnet.data_utils.tokenizer import identity_of
from xlnet.errors import InputError
from xlnet.lazy_tensorflow import tf
from xlnet.progress import progress_bar
from xlnet.symbols import VOCABULARY_FILE
from xlnet.tasks.squad.data import Question
from xlnet.tasks.squad.doc_spans import TokenizedQuestion
from xlnet.tasks.squad.features import DocSpanEncoder

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
SUFFIX = ".train.tf_record"

_SEGMENT_PAD = 3
_FIRST_ID = 10**9


class _Metadata(msgspec.Struct):
    format_version: int
    source: str  # a hash of all questions and settings
    vocabulary: list
    proc_id: int
    num_proc: int
    count: int
    size: int
    stats: dict[str, int] = msgspec.field(name="tally")


@dataclasses.dataclass(frozen=True)
class RecordFolder:
    """The files SPIECE.PROC_ID.slen-T.qlen-Q.train.tf_record in a folder."""

    folder: str
    vocabulary_name: str = VOCABULARY_FILE

    def names(self) -> list[str]:
        return [name for name in files.listdir(self.folder) if name.endswith(SUFFIX)]

    def write(
        self, encoder: DocSpanEncoder, questions: Sequence[Question], proc_id: int = 0, num_proc: int = 1
    ) -> str:
        """Writes the doc spans of every `num_proc`th question, shuffled, and returns the file's path."""
        if proc_id >= num_proc:
            raise InputError(f"`proc_id={proc_id}` must be below `num_proc={num_proc}`.")
        path = os.path.join(self.folder, f"{self.vocabulary_name}.{proc_id}{_ending(encoder)}")
        stats, own = Stats(), questions[proc_id::num_proc]
        bar = progress_bar("Tokenizing", total=len(own), unit="question", leave=False, iterable=own)
        spans = list(enumerate(encoder.doc_spans(bar, stats), _FIRST_ID))
        random.Random(proc_id).shuffle(spans)
        with files.staged(path) as partial, tf.io.TFRecordWriter(partial) as writer:
            for number, (item, span) in progress_bar(
                "Writing", total=len(spans), unit="span", leave=False, iterable=spans
            ):
                writer.write(
                    serialize({"unique_ids": number, **_padded(item, span, encoder.config.max_seq_length)})
                )
            files.remove(f"{path}.json")  # so that it can never vouch for the new file
        about = (_source(encoder, questions), identity_of(encoder.tokenizer), proc_id, num_proc)
        metadata = _Metadata(FORMAT_VERSION, *about, len(spans), files.size_of(path), dict(stats))
        files.write_json(f"{path}.json", msgspec.to_builtins(metadata))
        log.info(f"{path}: {len(spans):,} doc spans.")
        return path

    def made_from(self, encoder: DocSpanEncoder, questions: Sequence[Question]) -> FeatureFiles | None:
        """Returns a complete set of records for just these questions and settings, if there is one."""
        sets = self._sets(encoder)
        source = _source(encoder, questions) if sets else None
        for (made_from, _), by_path in sets.items():
            if made_from == source and not _fault(by_path):
                return _joined(by_path)
        if sets:
            log.info(
                "The records in %s aren't known to hold just these questions, so they aren't used.",
                self.folder,
            )
        return None

    def find(self, encoder: DocSpanEncoder) -> FeatureFiles:
        """Returns the one set of records in the folder, whatever it was made from."""
        sets = self._sets(encoder)
        if not sets:
            raise InputError(
                f"training needs `train_file`, or records *{_ending(encoder)} that `do_prepro` made with this "
                f"vocabulary and casing. {self.folder} has {', '.join(self.names()[:4]) or 'no such file'}."
            )
        if len(sets) > 1:
            examples = " and ".join(next(iter(by_path)) for by_path in sets.values())
            raise InputError(f"{examples} come from different runs of `do_prepro`. Delete the old records.")
        [((source, _), by_path)] = sets.items()
        if source is None:
            return self._checked(encoder, tuple(by_path))
        if fault := _fault(by_path):
            raise InputError(f"{fault}. Run `do_prepro` for it, or give `train_file`.")
        return _joined(by_path)

    def _sets(self, encoder: DocSpanEncoder) -> dict[tuple[str | None, int], dict[str, Any]]:
        """Returns the files for this vocabulary and these lengths with their metadata, by (source, num_proc)."""
        sets = defaultdict[tuple[str | None, int], dict[str, Any]](dict)
        for name in self.names():
            path = os.path.join(self.folder, name)
            if not name.endswith(_ending(encoder)):
                continue
            metadata = _read_metadata(f"{path}.json")
            if metadata and metadata.vocabulary == identity_of(encoder.tokenizer):
                sets[metadata.source, metadata.num_proc][path] = metadata
            elif not metadata and name.startswith(f"{self.vocabulary_name}."):
                sets[None, 0][path] = None
        return sets

    def _checked(self, encoder: DocSpanEncoder, paths: tuple[str, ...]) -> FeatureFiles:
        """Reads the release's records once, to count them and to find faults before training does."""
        length, vocab_size = encoder.config.max_seq_length, encoder.tokenizer.vocab_size
        positions = ("cls_index", "start_positions", "end_positions")
        layout = dict.fromkeys(("input_ids", "segment_ids"), tf.io.FixedLenFeature([length], tf.int64))
        layout |= dict.fromkeys(positions, tf.io.FixedLenFeature([], tf.int64))
        layout["is_impossible"] = tf.io.FixedLenFeature([], tf.float32)
        limits = {"input_ids": vocab_size} | dict.fromkeys(positions, length)
        digest, count = hashlib.sha256(), 0
        for path in paths:
            with files.reading_records(
                path, "is damaged, or holds no SQuAD records. Copy it again, or give `train_file`."
            ):
                for records in as_written(tf.data.TFRecordDataset(path).batch(1024)):
                    batch = tf.io.parse_example(records, layout)
                    for name, limit in limits.items():
                        values = batch[name].numpy()
                        if values.min() < 0 or values.max() >= limit:
                            raise InputError(
                                f"{path} has {name} outside 0 to {limit - 1:,}. Use the vocabulary that "
                                "made it, or give `train_file`."
                            )
                        digest.update(values.tobytes())
                    count += len(records)
        if not count:
            raise InputError(f"{paths[0]} is empty. Copy it again, or give `train_file`.")
        log.info(f"Training on {count:,} doc spans that the 2019 release wrote into {self.folder}.")
        return FeatureFiles(paths, count, digest.hexdigest()[:16])


def _ending(encoder: DocSpanEncoder) -> str:
    return f".slen-{encoder.config.max_seq_length}.qlen-{encoder.config.max_query_length}{SUFFIX}"


def _source(encoder: DocSpanEncoder, questions: Sequence[Question]) -> str:
    digest = hashlib.sha256()
    for part in encoder.key(questions):
        digest.update(json.dumps(part).encode())
    return digest.hexdigest()[:16]


def _padded(item: TokenizedQuestion, span: range, length: int) -> Feature:
    feature, positions = item.feature(span), np.arange(length)
    padding = length - len(feature["input_ids"])
    return feature | {
        "input_ids": feature["input_ids"] + [0] * padding,
        "segment_ids": feature["segment_ids"] + [_SEGMENT_PAD] * padding,
        "input_mask": (positions > feature["cls_index"]).astype(float),
        "p_mask": ((positions >= len(span)) & (positions != feature["cls_index"])).astype(float),
    }


def _read_metadata(path: str) -> _Metadata | None:
    if not files.exists(path):
        return None
    content = files.read_json(path)
    if isinstance(content, dict) and content.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {content['format_version']!r}, and we read {FORMAT_VERSION}. "
            "Upgrade xlnet-tf2, or run `do_prepro` again."
        )
    try:
        return msgspec.convert(content, _Metadata)
    except (msgspec.ValidationError, UnicodeError):
        raise InputError(f"{path} is damaged. Run `do_prepro` again.") from None


def _fault(by_path: dict[str, _Metadata]) -> str | None:
    for path, metadata in by_path.items():
        if (size := files.size_of(path)) != metadata.size:
            return f"{path} has {size:,} bytes, but was written with {metadata.size:,}"
    present = sorted(each.proc_id for each in by_path.values())
    if present != list(range(metadata.num_proc)):
        return f"of `num_proc={metadata.num_proc}`, {os.path.dirname(path)} has `proc_id` {present}, not each once"
    return None


def _joined(by_path: dict[str, _Metadata]) -> FeatureFiles:
    parts, stats = list(by_path.values()), Stats()
    for part in parts:
        stats.update(part.stats)
    log.info("Using the records in %s.", os.path.dirname(next(iter(by_path))))
    return FeatureFiles(
        tuple(by_path), sum(part.count for part in parts), f"{parts[0].source}/{len(parts)}", stats
    )
