"""Fine-tuning features in TFRecord files, named by a hash of the content and settings that made them."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import logging
import os
import random
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
import numpy as np

from xlnet import files
from xlnet.data_utils.finetuning.layout import Feature
from xlnet.errors import AccessError, InputError
from xlnet.lazy_tensorflow import tf

log = logging.getLogger(__name__)

FORMAT_VERSION = 1

Stats = Counter[str]  # counts for the log, such as that of truncated examples


@dataclasses.dataclass(frozen=True)
class FeatureFiles:
    paths: tuple[str, ...]
    count: int
    fingerprint: str
    stats: Stats = dataclasses.field(default_factory=Stats)


class _Metadata(msgspec.Struct):
    format_version: int
    count: int
    crc32: int
    stats: dict[str, int] = msgspec.field(name="tally")


@dataclasses.dataclass(frozen=True)
class FeatureCache:
    folder: str
    overwrite: bool = False

    def get(
        self,
        name: str,
        key: Iterable[Any],
        make_features: Callable[[Stats], Iterable[Feature]],
        length: Callable[[Feature], int],
    ) -> FeatureFiles:
        """Returns the cached features, and writes them first if they are missing or damaged.

        Each feature gets its number as `index`. Those named "train" are stored shuffled, and others by their
        `length`, so that batches need little padding. `key` yields JSON values for all that they depend on.
        """
        digest = hashlib.sha256(repr((FORMAT_VERSION, name == "train")).encode())
        for part in key:
            digest.update(json.dumps(part).encode())
        fingerprint = digest.hexdigest()[:16]
        path = os.path.join(self.folder, f"{name}-{fingerprint}.tfrecord")
        if metadata := None if self.overwrite else _metadata_if_valid(path):
            log.info("Using the features in %s.", path)
        else:
            stats = Stats()
            numbered = enumerate(make_features(stats))
            records = [(length(feature), serialize({"index": i, **feature})) for i, feature in numbered]
            if name == "train":
                random.Random(0).shuffle(records)
            else:
                records.sort(
                    key=lambda pair: -pair[0]
                )  # longest first: what doesn't fit in memory shows at once
            metadata = _write(path, [record for _, record in records], stats)
        return FeatureFiles((path,), metadata.count, fingerprint, Stats(metadata.stats))


def serialize(feature: Feature) -> bytes:
    example = tf.train.Example()
    for name, value in feature.items():
        array, stored = np.ravel(value), example.features.feature[name]
        (stored.float_list if array.dtype.kind == "f" else stored.int64_list).value.extend(array.tolist())
    return example.SerializeToString(deterministic=True)


def _write(path: str, records: list[bytes], stats: Stats) -> _Metadata:
    with files.staged(path) as partial, tf.io.TFRecordWriter(partial) as writer:
        for record in records:
            writer.write(record)
    metadata = _Metadata(FORMAT_VERSION, len(records), _checksum(path), dict(stats))
    files.write_json(f"{path}.json", msgspec.to_builtins(metadata))
    return metadata


def _checksum(path: str) -> int:
    def read() -> int:
        checksum = 0
        with files.gfile.GFile(path, "rb") as file:
            while block := file.read(1 << 24):
                checksum = zlib.crc32(block, checksum)
        return checksum

    with files.reading(path):
        return files.retried(read)


def _metadata_if_valid(path: str) -> _Metadata | None:
    try:
        metadata = msgspec.convert(files.read_json(f"{path}.json"), _Metadata)
        return metadata if metadata.crc32 == _checksum(path) and metadata.count > 0 else None
    except AccessError:
        raise
    except (InputError, msgspec.ValidationError, UnicodeError):
        return None
