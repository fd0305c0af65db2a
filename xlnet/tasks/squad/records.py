"""Training records in the release's format: what `do_prepro` writes, here and there.

Beside each file of ours lies metadata that says what it was made from. The release's files have none.
"""

from __future__ import annotations

import dataclasses
import hashlib
import itertools
import logging
import os
import random
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from xlnet import files, json_files, schemas
from xlnet.arrays import Tensors
from xlnet.data_utils.finetuning.cache import FeatureFiles, Stats, digest_of, serialize
from xlnet.data_utils.finetuning.layout import PER_TOKEN, SCALAR, Feature, Layout, Spec, pad_to_bucket
from xlnet.data_utils.io.dataset_options import as_written
from xlnet.data_utils.tokenizer import Tokenizer, identity_of
from xlnet.errors import InputError
from xlnet.lazy_tensorflow import tf
from xlnet.progress import progress_bar
from xlnet.symbols import SEGMENT_A, UNK_ID, VOCABULARY_FILE
from xlnet.tasks.squad.data import Question
from xlnet.tasks.squad.doc_spans import DocSpanConfig, tokenize_question

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
SUFFIX = ".train.tf_record"

_SEGMENT_PAD = 3
_FIRST_ID = 10**9
_POSITIONS = ("cls_index", "start_positions", "end_positions")


class _Metadata(msgspec.Struct):
    format_version: int
    source: str  # a hash of all questions and settings
    vocabulary: list
    proc_id: int
    num_proc: int
    count: int
    size: int
    stats: dict[str, int] = msgspec.field(name="tally")


class RecordsAt(NamedTuple):
    """Stands for the training data: whichever records `do_prepro` has left in a folder."""

    folder: str
    vocabulary_name: str


class ReleaseLayout(Layout):
    """The release's names, with padding after <cls>."""

    def __init__(self) -> None:
        specs = dict.fromkeys(("input_ids", "segment_ids"), PER_TOKEN) | dict.fromkeys(_POSITIONS, SCALAR)
        super().__init__(specs | {"is_impossible": Spec([], "float32")})

    def decode(self, records: tf.Tensor, buckets: Sequence[int]) -> Tensors:
        parsed = self.parse(records)

        def unpadded(name: str) -> tf.RaggedTensor:
            return tf.RaggedTensor.from_tensor(parsed[name].to_tensor(), lengths=parsed["cls_index"] + 1)

        batch = pad_to_bucket(
            {"token_ids": unpadded("input_ids"), "segment_ids": unpadded("segment_ids")}, buckets
        )
        positions = {"start": parsed["start_positions"], "end": parsed["end_positions"]}
        return batch | positions | {"is_impossible": parsed["is_impossible"]}


@dataclasses.dataclass(frozen=True)
class RecordFolder:
    """The files SPIECE.PROC_ID.slen-T.qlen-Q.train.tf_record in a folder, for one vocabulary and these lengths."""

    folder: str
    tokenizer: Tokenizer
    config: DocSpanConfig
    vocabulary_name: str = VOCABULARY_FILE

    @property
    def _ending(self) -> str:
        return f".slen-{self.config.max_seq_length}.qlen-{self.config.max_query_length}{SUFFIX}"

    def write(self, questions: Sequence[Question], proc_id: int = 0, num_proc: int = 1) -> str:
        """Writes the doc spans of every `num_proc`th question, shuffled, and returns the file's path."""
        if proc_id >= num_proc:
            raise InputError(f"`proc_id={proc_id}` must be below `num_proc={num_proc}`.")
        path = os.path.join(self.folder, f"{self.vocabulary_name}.{proc_id}{self._ending}")
        stats, own, spans = Stats(), questions[proc_id::num_proc], []
        for question in progress_bar(
            "Tokenizing", total=len(own), unit="question", leave=False, iterable=own
        ):
            item = tokenize_question(question, self.tokenizer, self.config)
            spans += [(item, span) for span in item.doc_spans]
            unknown = int((item.paragraph.ids == UNK_ID).sum())
            stats.update(item.counts(), pieces=len(item.paragraph.ids), unknown=unknown)
        numbered = list(enumerate(spans, _FIRST_ID))
        random.Random(proc_id).shuffle(numbered)
        with files.staged(path) as partial, tf.io.TFRecordWriter(partial) as writer:
            for number, (item, span) in progress_bar(
                "Writing", total=len(spans), unit="span", leave=False, iterable=numbered
            ):
                feature = _as_released(item.feature(span), self.config.max_seq_length)
                writer.write(serialize({"unique_ids": number, **feature}))
            files.remove(f"{path}.json")  # so that it can never vouch for the new file
        about = (self._source(questions), identity_of(self.tokenizer), proc_id, num_proc)
        metadata = _Metadata(FORMAT_VERSION, *about, len(spans), files.size_of(path), dict(stats))
        json_files.write(f"{path}.json", msgspec.to_builtins(metadata))
        log.info(f"{path}: {len(spans):,} doc spans.")
        return path

    def made_from(self, questions: Sequence[Question]) -> FeatureFiles | None:
        """Returns a complete set of records for just these questions and settings, if there is one."""
        sets = self._sets()
        source = self._source(questions) if sets else None
        for (made_from, _), by_path in sets.items():
            if made_from == source and not _fault(by_path):
                return _joined(by_path)
        if sets:
            log.info(
                "The records in %s aren't known to hold just these questions, so they aren't used.",
                self.folder,
            )
        return None

    def find(self) -> FeatureFiles:
        """Returns the one set of records in the folder, whatever it was made from."""
        sets = self._sets()
        if not sets:
            present = record_names(self.folder)[:4]
            raise InputError(
                f"training needs `train_file`, or records *{self._ending} that `do_prepro` made with this "
                f"vocabulary and casing. {self.folder} has {', '.join(present) or 'no such file'}."
            )
        if len(sets) > 1:
            examples = " and ".join(next(iter(by_path)) for by_path in sets.values())
            raise InputError(f"{examples} come from different runs of `do_prepro`. Delete the old records.")
        [((source, _), by_path)] = sets.items()
        if source is None:
            return self._checked(tuple(by_path))
        if fault := _fault(by_path):
            raise InputError(f"{fault}. Run `do_prepro` for it, or give `train_file`.")
        return _joined(by_path)

    def _sets(self) -> dict[tuple[str | None, int], dict[str, Any]]:
        """Returns the files for this vocabulary and these lengths with their metadata, by (source, num_proc)."""
        sets = defaultdict[tuple[str | None, int], dict[str, Any]](dict)
        for name in record_names(self.folder):
            path = os.path.join(self.folder, name)
            if not name.endswith(self._ending):
                continue
            metadata = _read_metadata(f"{path}.json")
            if metadata and metadata.vocabulary == identity_of(self.tokenizer):
                sets[metadata.source, metadata.num_proc][path] = metadata
            elif not metadata and name.startswith(f"{self.vocabulary_name}."):
                sets[None, 0][path] = None
        return sets

    def _checked(self, paths: tuple[str, ...]) -> FeatureFiles:
        """Reads the release's records once, to count them and to find faults before training does."""
        length, vocab_size = self.config.max_seq_length, self.tokenizer.vocab_size
        layout = dict.fromkeys(("input_ids", "segment_ids"), tf.io.FixedLenFeature([length], tf.int64))
        layout |= dict.fromkeys(_POSITIONS, tf.io.FixedLenFeature([], tf.int64))
        layout["is_impossible"] = tf.io.FixedLenFeature([], tf.float32)
        limits = {"input_ids": vocab_size} | dict.fromkeys(_POSITIONS, length)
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
        return FeatureFiles(paths, count, digest.hexdigest()[:16], ReleaseLayout())

    def _source(self, questions: Sequence[Question]) -> str:
        return digest_of(itertools.chain([identity_of(self.tokenizer), vars(self.config)], questions))


def record_names(folder: str) -> list[str]:
    return [name for name in files.listdir(folder) if name.endswith(SUFFIX)]


def _as_released(feature: Feature, length: int) -> Feature:
    """Returns a feature under the release's names, padded and with its masks."""
    token_ids, positions = feature["token_ids"], np.arange(length)
    cls_index, padding = len(token_ids) - 1, length - len(token_ids)
    past_paragraph = positions >= feature["segment_ids"].count(SEGMENT_A) - 1
    return {
        "input_ids": token_ids + [0] * padding,
        "segment_ids": feature["segment_ids"] + [_SEGMENT_PAD] * padding,
        "input_mask": (positions > cls_index).astype(float),
        "p_mask": (past_paragraph & (positions != cls_index)).astype(float),
        "cls_index": cls_index,
        "start_positions": feature["start"],
        "end_positions": feature["end"],
        "is_impossible": feature["is_impossible"],
    }


def _read_metadata(path: str) -> _Metadata | None:
    remedy = "Run `do_prepro` again."
    return schemas.read(path, _Metadata, remedy, version=FORMAT_VERSION) if files.exists(path) else None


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
        tuple(by_path),
        sum(part.count for part in parts),
        f"{parts[0].source}/{len(parts)}",
        ReleaseLayout(),
        stats,
    )
