"""Finds pretraining records, native or the release's, and checks them against what the user asked for."""

import dataclasses
import logging
import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import msgspec

from xlnet import files
from xlnet.data_utils.pretraining import release_records
from xlnet.data_utils.pretraining.manifest import (
    MANIFEST_SUFFIX,
    RECORDS_FOLDER,
    UNFINISHED_SUFFIX,
    Manifest,
    RecordSettings,
    Shard,
    is_manifest,
    read_manifest,
)
from xlnet.data_utils.pretraining.record_set import RecordSet
from xlnet.data_utils.pretraining.sampler_config import usual_num_predict
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.data_utils.vocabulary_file import pieces_of
from xlnet.errors import InputError
from xlnet.symbols import VOCABULARY_FILE

logger = logging.getLogger(__name__)

HELD_OUT_SPLITS = ("dev", "test")
SPAN_SETTINGS = ("num_predict", "mask_alpha", "mask_beta", "span_unit")


class _StoredSet(NamedTuple):
    path: str
    manifest: Manifest
    is_release: bool


def open_records(
    folders: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    split: str | None = "train",
    num_passes: int | None = None,
    resample: bool | None = None,
    allow_missing_tasks: bool = False,
    tokenizer: Tokenizer | None = None,
    **settings: Any,
) -> RecordSet:
    """Opens the pretraining records that `xlnet prepare` or the 2019 release wrote.

    Every shard's presence and size are checked now. The examples are read later, by the input pipeline.

    Args:
        folders: The `save_dir` of `xlnet prepare` or its tfrecords/ folder, or several of them.
        split: "train", "dev" or "test". "eval" means a folder's dev split, else its test split, or all its
            splits if it has neither. None reads all splits.
        num_passes: Reads only the records whose `pass_id` is below this. None reads all.
        resample: Whether to draw new targets and factorization orders each time that an example is read,
            in place of the stored ones. By default, training does so from its second pass on.
        allow_missing_tasks: Whether to do without the records of tasks that `xlnet prepare` hasn't run.
        tokenizer: The vocabulary, which the release's records lack. Native records carry their own, and a
            different one is refused.
        **settings: Any of seq_len, reuse_len, num_predict, perm_size, bi_data, mask_alpha, mask_beta,
            span_unit, use_eod, uncased, keep_accents, vocab_size and vocab_sha256. One that is None or left
            out takes the records' value. They choose among the sets of records in a folder, and must match
            the chosen set, except that perm_size may differ, bi_data may be turned off, and with `resample`
            num_predict, mask_alpha, mask_beta and span_unit may differ.

    Returns:
        The records, with the `settings` in effect, their `tokenizer` and their `example_count`.

    Raises:
        InputError: If a setting is unknown, no records match, or a file is missing or damaged.
    """
    known = [field.name for field in dataclasses.fields(RecordSettings)]
    if unknown := sorted(settings.keys() - known):
        raise InputError(f"`{unknown[0]}` is no setting of the records; use one of {', '.join(known)}.")
    wanted = {name: value for name, value in settings.items() if value is not None}
    paths = [os.fspath(path) for path in ([folders] if isinstance(folders, str | os.PathLike) else folders)]
    if not paths or not all(paths):
        raise InputError("No folder of records was named. Give the save_dir of `xlnet prepare`.")
    chosen: dict[str, _StoredSet] = {}  # by path, since a folder may be named twice
    for folder in paths:
        of_split = _of_split(folder, _find(folder), split, num_passes)
        for found in _choose(folder, of_split, wanted, bool(resample)):
            chosen.setdefault(
                found.path if files.is_remote(found.path) else os.path.realpath(found.path), found
            )
    first, *others = sets = list(chosen.values())
    for other in others:
        _check_compatible(first, other)
    if not allow_missing_tasks:
        _check_all_tasks(sets)

    stored = first.manifest.settings
    shards = tuple(_checked_shard(found, shard) for found in sets for shard in found.manifest.shards)
    if stored.bi_data and len({span.is_reversed for shard in shards for span in shard.spans}) < 2:
        raise InputError(
            f"{first.path} has bi_data, but records of one direction only. Prepare the records again."
        )
    tokenizer = _vocabulary(first, tokenizer)
    if resample and not tokenizer:
        raise InputError(
            f"Resampling needs the vocabulary, and the release's records in {paths[0]} carry none. "
            f"Give the {VOCABULARY_FILE} that they were made with."
        )
    in_effect = dataclasses.replace(stored, **wanted)
    if "num_predict" not in wanted and in_effect.differences(stored).keys() & {"mask_alpha", "mask_beta"}:
        num_predict = usual_num_predict(in_effect.seq_len, in_effect.mask_alpha, in_effect.mask_beta)
        in_effect = dataclasses.replace(in_effect, num_predict=num_predict)
    if tokenizer:
        in_effect = dataclasses.replace(in_effect, vocab_sha256=tokenizer.sha256)
    has_new_perm_size = in_effect.perm_size != stored.perm_size
    if has_new_perm_size and not (resample or first.is_release):
        logger.info(
            "The records' orders have perm_size %d, so new ones are drawn with perm_size %d while reading.",
            *(stored.perm_size, in_effect.perm_size),
        )
    if stored.bi_data and not in_effect.bi_data:
        logger.info("bi_data is off, so only the forward half of the records is read.")
    redraw_order = has_new_perm_size or first.is_release
    splits = frozenset(each.manifest.split for each in sets)
    return RecordSet(in_effect, stored, shards, tokenizer, first.is_release, resample, redraw_order, splits)


def _find(folder: str) -> list[_StoredSet]:
    # One listing, or a run might finish between two, and leave us with only some of its manifests.
    names = files.listdir(folder)
    names += [f"{RECORDS_FOLDER}/{name}" for name in files.listdir(os.path.join(folder, RECORDS_FOLDER))]
    if markers := [os.path.join(folder, name) for name in names if name.endswith(UNFINISHED_SUFFIX)]:
        raise InputError(
            f"{markers[0]} says that `xlnet prepare` has not finished. Wait for it, or run the same command again. "
            "To use the tasks that it did finish, delete that file."
        )
    sets = []
    for path in (os.path.join(folder, name) for name in names):
        if is_manifest(os.path.basename(path)):
            sets.append(_StoredSet(path, read_manifest(path), False))
        elif manifest := release_records.read_record_info(path):
            sets.append(_StoredSet(path, manifest, True))
    if not sets:
        raise InputError(
            f"No records in {folder}: sought *{MANIFEST_SUFFIX} or the release's record_info-*.json, "
            f"there and in its {RECORDS_FOLDER}/, but {_describe_folder(folder, names)}. "
            "Give the save_dir of a finished `xlnet prepare`."
        )
    return sets


def _of_split(
    folder: str, sets: list[_StoredSet], split: str | None, num_passes: int | None
) -> list[_StoredSet]:
    present = sorted({found.manifest.split for found in sets})
    splits = present if split is None else [split]
    if split == "eval":
        splits = [name for name in present if name in HELD_OUT_SPLITS][:1] or present
        logger.info("Evaluation reads the split %s of %s.", " and ".join(splits), folder)
    sets = [found for found in sets if found.manifest.split in splits]
    if not sets:
        raise InputError(
            f"{folder} has no records of split {split}, only of {', '.join(present)}. "
            f"Give another folder, or prepare some with `xlnet prepare --split={split}`."
        )
    kept = [found for found in sets if num_passes is None or found.manifest.pass_id < num_passes]
    if not kept:
        first_pass = min(found.manifest.pass_id for found in sets)
        raise InputError(
            f"`num_passes={num_passes}` reads nothing: the first pass_id in {folder} is {first_pass}. "
            f"Set `num_passes` to {first_pass + 1} or more."
        )
    if len(kept) < len(sets):
        logger.info("With `num_passes=%d`, the later passes in %s are not read.", num_passes, folder)
    return kept


def _describe_folder(folder: str, names: list[str]) -> str:
    if not files.is_folder(folder):
        return "it is a file" if files.exists(folder) else "it does not exist"
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return f"it holds {', '.join(map(repr, names[:5]))}{more}" if names else "it is empty"


def _choose(
    folder: str, sets: list[_StoredSet], wanted: Mapping[str, Any], resample: bool
) -> list[_StoredSet]:
    """Returns the sets whose settings come nearest to the wanted ones."""
    adjustable = {"perm_size", *(SPAN_SETTINGS if resample else ())}
    if not wanted.get("bi_data"):
        adjustable.add("bi_data")

    def distance(settings: RecordSettings) -> tuple[int, int]:
        differing = {name for name, value in wanted.items() if getattr(settings, name) != value}
        return len(differing - adjustable), len(differing)

    kinds = list(dict.fromkeys(found.manifest.settings for found in sets))
    nearest, *others = sorted(kinds, key=distance)
    conflicts = [name for name in wanted if name not in adjustable and getattr(nearest, name) != wanted[name]]
    if conflicts:
        sought = ", ".join(f"{name} {wanted[name]}" for name in conflicts)
        there = ", ".join(f"{name} {getattr(nearest, name)}" for name in conflicts)
        resampling = ", add `resample`" if set(conflicts) <= set(SPAN_SETTINGS) else ""
        raise InputError(
            f"Sought {sought}, but the nearest records in {folder} have {there}. "
            f"Leave that out to take the records' value{resampling}, or prepare records with yours."
        )
    if others and distance(others[0]) == distance(nearest):
        raise InputError(
            f"{folder} holds records of several settings ({_describe_differences(nearest, others[0])}). "
            "State the value that you want, or give each set a folder of its own."
        )
    return [found for found in sets if found.manifest.settings == nearest]


def _describe_differences(one: RecordSettings, other: RecordSettings) -> str:
    return ", ".join(f"{name} {a!r} and {b!r}" for name, (a, b) in one.differences(other).items())


def _check_compatible(first: _StoredSet, other: _StoredSet) -> None:
    if first.is_release != other.is_release:
        reason = "only one is the release's"
    else:
        reason = _describe_differences(first.manifest.settings, other.manifest.settings)
    if reason:
        raise InputError(f"{first.path} and {other.path} can't be read together ({reason}). Leave one out.")


def _check_all_tasks(sets: list[_StoredSet]) -> None:
    tasks: dict[tuple[str, int, int, bool], set[int]] = {}
    for _, each, _ in sets:
        tasks.setdefault((each.split, each.pass_id, each.num_task, each.cut_files), set()).add(each.task)
    for (split, pass_id, num_task, cut_files), done in tasks.items():
        if len(done) < num_task:
            raise InputError(
                f"only {len(done)} of the {num_task} tasks of split {split}, pass {pass_id}"
                f"{', with `cut_files`,' if cut_files else ''} have records here, so part of the corpus is "
                "missing. Prepare or copy the others, or set `allow_missing_tasks`."
            )


def _checked_shard(found: _StoredSet, shard: Shard) -> Shard:
    path = os.path.join(os.path.dirname(found.path), shard.name)
    if not files.exists(path):
        raise InputError(f"{path} is missing, though {found.path} lists it. Copy or prepare it again.")
    located = msgspec.structs.replace(shard, name=path, size=files.size_of(path))
    if found.is_release:
        release_records.check_release_shard(located, found.manifest.settings)
    elif located.size != shard.size:
        raise InputError(
            f"{path} has {located.size:,} bytes, and {found.path} says {shard.size:,}. "
            "Copy or prepare it again."
        )
    return located


def _vocabulary(found: _StoredSet, given: Tokenizer | None) -> Tokenizer | None:
    """Returns the tokenizer, which normalises text as it did for the records."""
    settings = found.manifest.settings
    if found.is_release and not given:
        return None
    own = os.path.join(os.path.dirname(found.path), VOCABULARY_FILE)
    if given and settings.vocab_sha256 not in ("", given.sha256) and files.exists(own):
        is_saved_anew = pieces_of(given.model_bytes) == pieces_of(Tokenizer.from_file(own).model_bytes)
        given = None if is_saved_anew else given
    source = "The given vocabulary" if given else own
    options = settings.uncased, settings.keep_accents
    tokenizer = Tokenizer(given.model_bytes, *options) if given else Tokenizer.from_file(source, *options)
    if tokenizer.vocab_size != settings.vocab_size or settings.vocab_sha256 not in ("", tokenizer.sha256):
        raise InputError(
            f"{source} ({tokenizer.vocab_size:,} tokens, SHA-256 {tokenizer.sha256:.12}) is not the one that "
            f"{found.path} was made with ({settings.vocab_size:,} tokens, SHA-256 "
            f"{settings.vocab_sha256 or 'unknown':.12}). Use that one."
        )
    return tokenizer
