"""A manifest says how a set of pretraining records was made, and where each of its record spans lies."""

import dataclasses
import json
import os
from typing import Annotated, Any

import msgspec

from xlnet import files, schemas
from xlnet.data_utils.pretraining.sampler_config import SamplerConfig
from xlnet.errors import InputError
from xlnet.settings import Settings, field_names, fields_in, setting

FORMAT_VERSION = 1
RECORDS_FOLDER = "tfrecords"
MANIFEST_SUFFIX = ".manifest.json"
UNFINISHED_SUFFIX = ".unfinished"  # of an empty file, while the manifests of several tasks are written

SYMBOLS_PER_SEQUENCE = 3  # <sep> <sep> <cls>
INT64_MAX = 2**63 - 1

NonNegative = Annotated[int, msgspec.Meta(ge=0, le=INT64_MAX)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class RecordSettings(Settings):
    """What all the records of a folder have in common. SamplerConfig describes the fields that it shares.

    The names are keys in manifests, and the order goes into the records' file names.
    """

    seq_len: int = setting(512, "Tokens per example.", 6, 16_384, essential=True)
    reuse_len: int = setting(
        dataclasses.MISSING, "The step between examples, kept as memory. Default: seq_len / 2.", 1
    )
    num_predict: int
    perm_size: int
    bi_data: bool = setting(True, "Also write the text reversed.", essential=True)
    mask_alpha: int
    mask_beta: int
    span_unit: str
    use_eod: bool = setting(True, "End each document with <eod>.")
    uncased: bool
    keep_accents: bool
    vocab_size: NonNegative
    vocab_sha256: str

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reuse_len > self.text_len - 2:
            raise InputError(
                f"`reuse_len={self.reuse_len}` doesn't fit `seq_len={self.seq_len}`: it must leave 5 "
                "positions for `A <sep> B <sep> <cls>`. Half of seq_len is usual."
            )
        self.sampler.check_fits(self.seq_len)

    @property
    def text_len(self) -> int:
        """How many tokens of text a sequence holds."""
        return self.seq_len - SYMBOLS_PER_SEQUENCE

    @property
    def sampler(self) -> SamplerConfig:
        return SamplerConfig(**fields_in(SamplerConfig, vars(self)))

    def differences(self, other: "RecordSettings") -> dict[str, tuple[Any, Any]]:
        """Returns the settings that differ, each with its value here and in `other`."""
        others = vars(other)
        return {name: (value, others[name]) for name, value in vars(self).items() if value != others[name]}


class RecordSpan(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """The consecutive examples of one chunk of text in one direction, stored one after the other."""

    offset: NonNegative  # of its first record, in bytes from the start of the shard
    count: NonNegative
    is_reversed: bool


class Shard(msgspec.Struct, frozen=True):
    name: str  # of a file in the manifest's folder
    count: NonNegative
    size: NonNegative  # in bytes
    spans: tuple[RecordSpan, ...] = msgspec.field(name="runs")

    def check(self) -> None:
        """Raises InputError if a stored description contradicts itself."""
        if not (self.name.isprintable() and self.name == os.path.basename(self.name) != ""):
            raise InputError(f"{self.name!r:.80} is no file name")
        earliest = 0
        for span in self.spans:
            if not (earliest <= span.offset < self.size and 0 < span.count <= self.size):
                raise InputError(f"{self.name} can't hold {span}")
            earliest = span.offset + 1
        in_spans = sum(span.count for span in self.spans)
        if not self.count == in_spans > 0:
            raise InputError(f'{self.name} should have {self.count} records, and its "runs" have {in_spans}')


@dataclasses.dataclass(frozen=True)
class Manifest:
    settings: RecordSettings
    split: str
    task: NonNegative
    pass_id: NonNegative
    shards: Annotated[tuple[Shard, ...], msgspec.Meta(min_length=1)]
    num_task: NonNegative
    seed: NonNegative
    cut_files: bool = False  # whether the tasks were cut to even sizes, and didn't take whole files

    @property
    def count(self) -> int:
        return sum(shard.count for shard in self.shards)


def is_manifest(name: str) -> bool:
    return name.endswith(MANIFEST_SUFFIX) and name[0] != "."  # macOS leaves ._NAME beside copies


def write_manifest(path: str, manifest: Manifest) -> None:
    head = {"format_version": FORMAT_VERSION, **vars(manifest), "settings": vars(manifest.settings)}
    del head["shards"]
    if not manifest.cut_files:
        head.pop("cut_files", None)
    # A shard a line: a large corpus has half a million record spans, too many to indent.
    shards = ",\n".join(f"    {json.dumps(msgspec.to_builtins(shard))}" for shard in manifest.shards)
    opening = json.dumps(head, indent=2).removesuffix("\n}")
    files.write_bytes(path, f'{opening},\n  "shards": [\n{shards}\n  ]\n}}\n'.encode())


def read_manifest(path: str) -> Manifest:
    remedy = "Restore it, or delete it and prepare again."
    content = schemas.read(path, dict, remedy, version=FORMAT_VERSION)
    manifest = schemas.validated(content, Manifest, path, remedy)
    try:
        if missing := field_names(RecordSettings) - content["settings"].keys():  # a default would be a guess
            raise InputError(f"{min(missing)} is missing")
        for shard in manifest.shards:
            shard.check()
        if len({shard.name for shard in manifest.shards}) < len(manifest.shards):
            raise InputError("it lists a shard twice")
    except InputError as error:
        raise InputError(f"{path} is damaged: {error}. {remedy}") from None
    return manifest
