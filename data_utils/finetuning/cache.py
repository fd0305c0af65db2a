"""Fine-tuning features in TFRecord files, named by a hash of the content and settings that made them."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import logging
import random
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np

from xlnet import files, json_files, schemas
from xlnet.data_utils.finetuning.layout import Feature, Layout, Spec, flattened
from xlnet.lazy_tensorflow import tf
from xlnet.symbols import UNK_ID

log = logging.getLogger(__name__)

FORMAT_VERSION = 2  # part of each file's name, so features of another version are made again

Stats = Counter[str]  # counts for the log, such as that of truncated examples


@dataclasses.dataclass(frozen=True)
class FeatureFiles:
    paths: tuple[str, ...]
    count: int
    fingerprint: str
    layout: Layout
    stats: Stats = dataclasses.field(default_factory=Stats)


class _Metadata(msgspec.Struct):
    count: int
    crc32: int
    fingerprint: str
    stats: dict[str, int]


def cached_features(
    path: str, features: Iterable[Feature], specs: Mapping[str, Spec], *, is_shuffled: bool, overwrite: bool
) -> FeatureFiles:
    """Returns the features as a file. They are read and written only if that is missing or damaged."""
    if metadata := None if overwrite else _metadata_if_valid(path):
        log.info("Using the features in %s.", path)
    else:
        metadata = _write(path, features, is_shuffled=is_shuffled)
    layout = Layout(specs, metadata.stats.get("options") or None)
    return FeatureFiles((path,), metadata.count, metadata.fingerprint, layout, Stats(metadata.stats))


def serialize(feature: Feature) -> bytes:
    example = tf.train.Example()
    for name, value in feature.items():
        array, stored = np.ravel(value), example.features.feature[name]
        (stored.float_list if array.dtype.kind == "f" else stored.int64_list).value.extend(array.tolist())
    return example.SerializeToString(deterministic=True)


def _write(path: str, features: Iterable[Feature], *, is_shuffled: bool) -> _Metadata:
    """Gives each feature its number as `index`, and adds up their `counts`."""
    stats, digest, records = Stats(), hashlib.sha256(), []
    for index, nested in enumerate(features):
        feature: dict[str, Any] = {**flattened(nested), "index": index}
        token_ids = feature["token_ids"]
        stats.update(pieces=len(token_ids), unknown=token_ids.count(UNK_ID))
        stats.update(feature.pop("counts", {}))
        stats["options"] = max(stats["options"], len(feature.get("lengths", ())))
        stats["longest"] = max(stats["longest"], *feature.get("lengths", [len(token_ids)]))
        digest.update(json.dumps(feature).encode())
        records.append((len(token_ids), serialize(feature)))
    if is_shuffled:
        random.Random(0).shuffle(records)
    else:  # so that batches need little padding, and what doesn't fit in memory shows at once
        records.sort(key=lambda pair: -pair[0])
    with files.staged(path) as partial, tf.io.TFRecordWriter(partial) as writer:
        for _, record in records:
            writer.write(record)
    metadata = _Metadata(len(records), _checksum(path), digest.hexdigest()[:16], dict(stats))
    json_files.write(f"{path}.json", msgspec.to_builtins(metadata))
    return metadata


def digest_of(parts: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(json.dumps(part, default=repr).encode())
    return digest.hexdigest()[:16]


def _checksum(path: str) -> int:
    def read() -> int:
        checksum = 0
        with files.open_file(path, "rb") as file:
            while block := file.read(1 << 24):
                checksum = zlib.crc32(block, checksum)
        return checksum

    with files.reading(path):
        return files.retried(read)


def _metadata_if_valid(path: str) -> _Metadata | None:
    metadata = schemas.read_if_valid(f"{path}.json", _Metadata)
    if metadata and metadata.count > 0 and files.exists(path) and metadata.crc32 == _checksum(path):
        return metadata
    return None
