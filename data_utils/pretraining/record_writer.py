"""Writes one set of records into a folder that may hold others, so that an interrupted run can continue.

A shard is written atomically, and then a progress file that says where in the corpus the next one starts.
The manifest comes last and replaces the progress files; until then, readers don't see the set.
"""

import dataclasses
import hashlib
import os
import uuid
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from xlnet import files
from xlnet.data_utils.pretraining import manifest as manifests
from xlnet.data_utils.pretraining.chunks import END, START, Offset
from xlnet.data_utils.pretraining.manifest import Manifest, RecordSettings, RecordSpan, Shard
from xlnet.errors import AccessError, InputError
from xlnet.symbols import VOCABULARY_FILE

PROGRESS_SUFFIX = ".progress.json"


class Progress(msgspec.Struct, frozen=True, array_like=True):
    """Where the next chunk starts, and counts of what came before it."""

    next_start: Offset = START
    chunks: int = 0
    tokens: int = 0
    unknown_tokens: int = 0

    def __add__(self, later: "Progress") -> "Progress":
        return Progress(
            later.next_start,
            self.chunks + later.chunks,
            self.tokens + later.tokens,
            self.unknown_tokens + later.unknown_tokens,
        )


class _ProgressFile(msgspec.Struct):
    shard: Shard
    progress: Progress


class SerializedSpan(NamedTuple):
    content: bytes  # as in a TFRecord file
    records: int
    is_reversed: bool


class SerializedChunk(NamedTuple):
    spans: list[SerializedSpan]
    progress: Progress


def check_folder(folder: str, settings: RecordSettings) -> dict[str, Manifest]:
    """Returns the sets in `folder` by their manifests' paths. Refuses one that `settings` contradict."""
    remedy = "Use the same settings and vocabulary, or another `save_dir`."
    if any(name.startswith("record_info-") for name in files.listdir(folder)):
        raise InputError(f"{folder} holds records of the 2019 release. Use another `save_dir`.")
    vocabulary = os.path.join(folder, VOCABULARY_FILE)
    if files.exists(vocabulary):
        sha256 = hashlib.sha256(files.read_bytes(vocabulary)).hexdigest()
        if sha256 != settings.vocab_sha256:
            raise InputError(f"{vocabulary} is another vocabulary than the given one. {remedy}")
    found = {path: manifests.read_manifest(path) for path in manifests.find_manifests(folder)}
    for path, manifest in found.items():
        if differences := manifest.settings.differences(settings):
            listed = ", ".join(f"{name} {old} (now {new})" for name, (old, new) in differences.items())
            raise InputError(f"{path} was prepared with {listed}. {remedy}")
    return found


@dataclasses.dataclass
class RecordWriter:
    folder: str
    name: str  # begins the name of each of the set's files
    shards: list[Shard] = dataclasses.field(default_factory=list)
    progress: Progress = dataclasses.field(default_factory=Progress)

    @property
    def manifest_path(self) -> str:
        return os.path.join(self.folder, self.name + manifests.MANIFEST_SUFFIX)

    @property
    def has_all_text(self) -> bool:
        return self.progress.next_start == END

    def is_complete(self, shard: Shard) -> bool:
        path = os.path.join(self.folder, shard.name)
        return files.exists(path) and files.size_of(path) == shard.size

    def finished_manifest(self) -> Manifest | None:
        """Returns the manifest of an earlier run of this set, if all of its shards are still whole."""
        if not files.exists(self.manifest_path):
            return None
        manifest = manifests.read_manifest(self.manifest_path)
        return manifest if all(map(self.is_complete, manifest.shards)) else None

    def recover(self) -> None:
        """Takes over the shards of an interrupted run, up to the first that is missing or damaged."""
        while True:
            try:
                content = files.read_json(self._shard_path() + PROGRESS_SUFFIX)
                saved = files.convert_json(content, _ProgressFile)
                saved.shard.check()
            except AccessError:
                raise
            except InputError:  # the next progress file is missing or damaged
                return
            if not self.is_complete(saved.shard):
                return
            self.progress = saved.progress
            self.shards.append(saved.shard)

    def write_shard(self, chunks: Iterable[SerializedChunk]) -> None:
        path, progress = self._shard_path(), self.progress
        spans, size = [], 0
        with files.created(path) as file:
            for chunk in chunks:
                progress += chunk.progress
                for span in chunk.spans:
                    spans.append(RecordSpan(size, span.records, span.is_reversed))
                    file.write(span.content)
                    size += len(span.content)
        shard = Shard(os.path.basename(path), sum(span.count for span in spans), size, tuple(spans))
        files.write_json(path + PROGRESS_SUFFIX, msgspec.to_builtins(_ProgressFile(shard, progress)))
        self.shards.append(shard)
        self.progress = progress

    def _shard_path(self) -> str:
        return os.path.join(self.folder, f"{self.name}-{len(self.shards):05}.tfrecords")


def publish_sets(folder: str, sets: Mapping[str, Manifest], vocabulary: bytes) -> None:
    """Writes the manifests of sets whose shards are whole, and clears away what those needed to be resumed."""
    first = min(sets)
    check_folder(folder, sets[first].settings)  # another run may have finished meanwhile
    if not files.exists(path := os.path.join(folder, VOCABULARY_FILE)):
        # Staged under a set's name, which tells a killed run's copy from another machine's.
        files.write_bytes(
            copy := os.path.join(folder, f"{first}.{uuid.uuid4().hex[:8]}{files.PARTIAL_SUFFIX}"), vocabulary
        )
        with files.writing(path):
            files.gfile.rename(copy, path, overwrite=True)
    for name, manifest in sets.items():
        manifests.write_manifest(RecordWriter(folder, name).manifest_path, manifest)
    for name in files.listdir(folder):
        if name.endswith((PROGRESS_SUFFIX, files.PARTIAL_SUFFIX)) and name.startswith(tuple(sets)):
            files.remove(os.path.join(folder, name))
