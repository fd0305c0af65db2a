"""Writes one set of records into a folder that may hold others, so that an interrupted run can continue.

A shard is written atomically, and then a progress file that says where in the corpus the next one starts.
The manifest comes last and replaces the progress files; until then, readers don't see the set.
"""

import dataclasses
import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from xlnet import files, json_files, schemas
from xlnet.data_utils.pretraining import manifest as manifests
from xlnet.data_utils.pretraining.chunks import END, Progress
from xlnet.data_utils.pretraining.manifest import MANIFEST_SUFFIX, Manifest, RecordSettings, RecordSpan, Shard
from xlnet.errors import InputError
from xlnet.symbols import VOCABULARY_FILE

log = logging.getLogger(__name__)

PROGRESS_SUFFIX = ".progress.json"


class _ProgressFile(msgspec.Struct):
    shard: Shard
    progress: Progress

    def __post_init__(self) -> None:
        self.shard.check()


class SerializedSpan(NamedTuple):
    content: bytes  # as in a TFRecord file
    records: int
    is_reversed: bool


class SerializedChunk(NamedTuple):
    spans: list[SerializedSpan]
    progress: Progress


class WrittenSet(NamedTuple):
    name: str
    manifest: Manifest
    counts: Counter[str]  # of the records alone, if an earlier call had finished the set


def check_folder(folder: str, settings: RecordSettings, vocabulary: bytes) -> dict[str, Manifest]:
    """Returns the manifests in `folder` by the names of their sets. Refuses one that `settings` contradict."""
    remedy, found = "Use the same settings and vocabulary, or another `save_dir`.", {}
    for name in files.listdir(folder):
        path = os.path.join(folder, name)
        if name.startswith("record_info-"):
            raise InputError(f"{folder} holds records of the 2019 release. Use another `save_dir`.")
        if name == VOCABULARY_FILE and files.read_bytes(path) != vocabulary:
            raise InputError(f"{path} is another vocabulary than the given one. {remedy}")
        if manifests.is_manifest(name):
            manifest = found[name.removesuffix(MANIFEST_SUFFIX)] = manifests.read_manifest(path)
            if differences := manifest.settings.differences(settings):
                listed = ", ".join(f"{key} {old} (now {new})" for key, (old, new) in differences.items())
                raise InputError(f"{path} was prepared with {listed}. {remedy}")
    return found


@dataclasses.dataclass
class RecordWriter:
    folder: str
    name: str  # begins the name of each of the set's files
    shards: list[Shard] = dataclasses.field(default_factory=list)
    progress: Progress = dataclasses.field(default_factory=Progress)

    @property
    def has_all_text(self) -> bool:
        return self.progress.next_start == END

    def finished_manifest(self) -> Manifest | None:
        """Returns the manifest of an earlier run of this set, if all of its shards are still whole."""
        path = os.path.join(self.folder, self.name + MANIFEST_SUFFIX)
        if not files.exists(path):
            return None
        manifest = manifests.read_manifest(path)
        return manifest if all(map(self._is_complete, manifest.shards)) else None

    def recover(self) -> None:
        """Takes over the shards of an interrupted run, up to the first that is missing or damaged."""
        while saved := schemas.read_if_valid(self._shard_path() + PROGRESS_SUFFIX, _ProgressFile):
            if not self._is_complete(saved.shard):
                break
            self.progress = saved.progress
            self.shards.append(saved.shard)
        if self.shards:
            log.info("Continuing after the %d shards that are complete.", len(self.shards))

    def write_shard(self, chunks: Iterable[SerializedChunk]) -> None:
        path, spans, size = self._shard_path(), [], 0
        with files.created(path) as file:
            for chunk in chunks:
                self.progress = chunk.progress
                for span in chunk.spans:
                    spans.append(RecordSpan(size, span.records, span.is_reversed))
                    file.write(span.content)
                    size += len(span.content)
        shard = Shard(os.path.basename(path), sum(span.count for span in spans), size, tuple(spans))
        json_files.write(path + PROGRESS_SUFFIX, msgspec.to_builtins(_ProgressFile(shard, self.progress)))
        self.shards.append(shard)

    def _is_complete(self, shard: Shard) -> bool:
        path = os.path.join(self.folder, shard.name)
        return files.exists(path) and files.size_of(path) == shard.size

    def _shard_path(self) -> str:
        return os.path.join(self.folder, f"{self.name}-{len(self.shards):05}.tfrecords")


def publish(folder: str, written: Sequence[WrittenSet], vocabulary: bytes) -> Counter[str]:
    """Writes the manifests, deletes what the sets needed to be resumed, and returns the sum of their counts."""
    sets = {each.name: each.manifest for each in written}
    stem, vocabulary_path = os.path.join(folder, min(sets)), os.path.join(folder, VOCABULARY_FILE)
    present = check_folder(folder, written[0].manifest.settings, vocabulary)  # another run may have ended
    if not files.exists(vocabulary_path):
        copy = files.partial_path(stem)  # a set's name tells a killed run's copy from another machine's
        files.write_bytes(copy, vocabulary)
        files.rename(copy, vocabulary_path)
    if len(sets.keys() - present.keys()) > 1:  # readers must not see only some of them
        files.write_bytes(stem + manifests.UNFINISHED_SUFFIX, b"")
    for name, manifest in sets.items():
        manifests.write_manifest(os.path.join(folder, name + MANIFEST_SUFFIX), manifest)
    files.remove(stem + manifests.UNFINISHED_SUFFIX)
    for name in files.listdir(folder):
        if name.endswith((PROGRESS_SUFFIX, files.PARTIAL_SUFFIX)) and name.startswith(tuple(sets)):
            files.remove(os.path.join(folder, name))
    return sum((each.counts for each in written), Counter())
