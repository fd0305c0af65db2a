"""The 2019 release's pretraining records, described as if they had a manifest.

A file holds batch after batch, so record n belongs to batch slot n mod `bsz_per_host`. The records of
one slot are one record span. They say which positions are targets, and leave the order to the reader.
"""

from __future__ import annotations

import logging
import os
import re
from typing import Annotated

import msgspec

from xlnet import files, schemas
from xlnet.data_utils.pretraining.manifest import Manifest, RecordSettings, RecordSpan, Shard
from xlnet.data_utils.pretraining.sampler_config import shorter_part
from xlnet.errors import InputError
from xlnet.lazy_tensorflow import tf
from xlnet.settings import fields_in

logger = logging.getLogger(__name__)

CORPUS_INFO = "corpus_info.json"

_Positive = Annotated[int, msgspec.Meta(gt=0, lt=2**31)]
_RESTORE = "Restore the file that the release wrote."
_INFO_NAME = re.compile(
    r"record_info-(?P<split>\w+)-(?P<task>\d+)-(?P<pass_id>\d+)\.bsz-(?P<batch_size>[1-9]\d{0,4})"
    r"\.seqlen-(?P<seq_len>\d+)\.reuse-(?P<reuse_len>\d+)\.(?P<uncased>uncased\.)?(?P<direction>bi|uni)"
    r"\.alpha-(?P<mask_alpha>\d+)\.beta-(?P<mask_beta>\d+)\.fnp-(?P<num_predict>\d+)\.json"
)


class _CorpusInfo(msgspec.Struct):
    vocab_size: _Positive = 32_000  # the release allows no other
    num_core_per_host: _Positive | None = None
    bsz_per_host: int | None = None
    use_eod: bool = True


class _RecordInfo(msgspec.Struct):
    filenames: Annotated[list[str], msgspec.Meta(max_length=1)]  # empty for a task that got no text
    num_batch: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 0


def read_record_info(path: str) -> Manifest | None:
    """Describes a record_info file as a manifest. Shard sizes are 0, since the release doesn't store them.

    Returns None for any other file, and for a task that got no text.
    """
    if not re.fullmatch(r"record_info-.*\.json", os.path.basename(path)):
        return None
    name = _INFO_NAME.fullmatch(os.path.basename(path))
    if not name:
        raise InputError(
            f"{path}: the release keeps the settings in this file's name, and they can't be read from it. "
            "Restore a name such as "
            "record_info-train-0-0.bsz-8.seqlen-64.reuse-32.bi.alpha-6.beta-1.fnp-10.json."
        )
    corpus_path, corpus = _corpus_info(os.path.dirname(path))
    numbers = {key: int(value) for key, value in name.groupdict().items() if value and value.isdecimal()}
    try:
        settings = RecordSettings(
            **fields_in(RecordSettings, numbers),
            perm_size=shorter_part(numbers["seq_len"], numbers["reuse_len"]),
            bi_data=name["direction"] == "bi",
            span_unit="piece",
            use_eod=corpus.use_eod,
            uncased=bool(name["uncased"]),
            keep_accents=False,
            vocab_size=corpus.vocab_size,
            vocab_sha256="",
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None

    info, batch_size = schemas.read(path, _RecordInfo, _RESTORE), numbers["batch_size"]
    if not info.filenames:
        return None
    if not info.num_batch:
        raise InputError(f"{path}: num_batch is missing or 0. {_RESTORE}")
    directions = (
        _directions(path, batch_size, corpus_path, corpus) if settings.bi_data else [False] * batch_size
    )
    spans = tuple(RecordSpan(0, info.num_batch, is_reversed) for is_reversed in directions)
    file_name = re.split(r"[/\\]", info.filenames[0])[-1]  # the folder is that of the machine that wrote it
    shard = Shard(file_name, info.num_batch * batch_size, 0, spans)
    return Manifest(
        settings, name["split"], numbers["task"], numbers["pass_id"], (shard,), num_task=1, seed=0
    )


def parse_release_records(serialized: tf.Tensor, settings: RecordSettings) -> dict[str, tf.Tensor]:
    """Parses [B] records as `parse_records` does, but without an order."""
    from xlnet.data_utils.pretraining.sampler import target_positions

    lengths = dict.fromkeys(("input", "seg_id", "is_masked"), settings.seq_len) | {"label": 1}
    features = {name: tf.io.FixedLenFeature([length], tf.int64) for name, length in lengths.items()}
    batch = {
        name: tf.cast(values, tf.int32) for name, values in tf.io.parse_example(serialized, features).items()
    }
    return {
        "token_ids": batch["input"],
        "segment_ids": batch["seg_id"],
        "targets": target_positions(batch["is_masked"] > 0, batch["input"], settings.num_predict),
        "is_next": batch["label"],
    }


def check_release_shard(shard: Shard, settings: RecordSettings) -> None:
    """Checks the first record, and that the file has room for all of them: there is no size to compare."""
    least_size = shard.count * settings.seq_len * 4  # four features, of a byte or more a position
    if shard.size < least_size:
        raise InputError(
            f"{shard.name} has {shard.size:,} bytes, too few for its {shard.count:,} records. Copy it again."
        )
    complaint = f"doesn't start with a pretraining record of seq_len {settings.seq_len}. Copy it again."
    with files.reading_records(shard.name, complaint):
        parse_release_records(
            tf.data.TFRecordDataset(shard.name).take(1).batch(1).get_single_element(), settings
        )


def _corpus_info(folder: str) -> tuple[str, _CorpusInfo]:
    parent = os.path.dirname(folder.rstrip("/") if files.is_remote(folder) else os.path.abspath(folder))
    for path in (os.path.join(folder, CORPUS_INFO), os.path.join(parent, CORPUS_INFO)):
        if files.exists(path):
            return path, schemas.read(path, _CorpusInfo, _RESTORE)
    return path, _CorpusInfo()


def _directions(path: str, batch_size: int, corpus_path: str, corpus: _CorpusInfo) -> list[bool]:
    """Returns whether each batch slot is reversed: the second half of each core's slots are."""
    cores = corpus.num_core_per_host
    if cores is None:
        raise InputError(
            f"{corpus_path} is missing or lacks num_core_per_host, which says which records of {path} are "
            "reversed. Copy it from the folder that the release wrote."
        )
    if batch_size % (2 * cores):
        raise InputError(
            f"{corpus_path} has num_core_per_host {cores}, but the batch size {batch_size} of {path} doesn't "
            "give each core an even number of examples. Set the value that these records were made with."
        )
    if corpus.bsz_per_host not in (None, batch_size):
        logger.warning(
            "%s describes other records than %s. Assuming that its num_core_per_host, %d, holds for both.",
            *(corpus_path, path, cores),
        )
    half = batch_size // cores // 2
    return [slot // half % 2 == 1 for slot in range(batch_size)]
