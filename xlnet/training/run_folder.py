"""The files that a run writes into `model_dir`, which are all that `overwrite_model_dir` may delete."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator

from xlnet import files
from xlnet.errors import InputError
from xlnet.training.checkpoints import newest_metadata
from xlnet.training.reporting import METRICS_FILE

_MODEL = r"config\.json|spiece\.model|(weights|lora)\.safetensors|model\.ckpt-\d+\.(index|data-\d+-of-\d+)(\.damaged)?"
_REPORTS = r"metrics\.jsonl|eval_results\.json|mistakes\.tsv|score_to_beat\.json|events\.out\.tfevents\..*"
_WRITTEN = rf"((|next_|previous_)best/|eval/)?({_MODEL}|{_REPORTS})(\.\w+\.partial)?"
_SUBFOLDERS = re.compile(r"(|next_|previous_)best|eval|predictions(/\w+)?")


def written_files(folder: str, predictions: str = "") -> list[str]:
    """Returns the files of the run in a folder, if it has one. `predictions` is a pattern for those in predictions/."""
    if not (newest_metadata(folder) or files.exists(os.path.join(folder, METRICS_FILE))):
        return []  # such as a converted model
    pattern = re.compile(f"{_WRITTEN}|predictions/({predictions})")
    names = filter(pattern.fullmatch, _names(folder))
    # A killed deletion must leave no model behind, and must still look like a run.
    in_order = sorted(
        names, key=lambda name: (name == METRICS_FILE, not name.endswith((".safetensors", ".index")))
    )
    return [os.path.join(folder, name) for name in in_order]


def check_spared(written: list[str], inputs: Iterable[str]) -> None:
    """Raises InputError if one of the new run's own files, or checkpoints by their prefix, would be deleted."""
    doomed = {_resolved(name) for path in written for name in (path, path.removesuffix(".index"))}
    for path in inputs:
        if _resolved(path) in doomed:
            raise InputError(
                f"`overwrite_model_dir` would delete {path}, which this run reads. Choose another `model_dir`, or "
                "move it out of there."
            )


def delete(written: list[str], folder: str) -> None:
    for path in written:
        files.remove(path)
    for subfolder in sorted({os.path.dirname(path) for path in written} - {folder.rstrip("/")}, reverse=True):
        with contextlib.suppress(OSError):  # it holds the user's files too
            os.rmdir(subfolder)


def _names(folder: str, prefix: str = "") -> Iterator[str]:
    for name in files.listdir(os.path.join(folder, prefix)):
        yield (name := prefix + name)
        if _SUBFOLDERS.fullmatch(name) and not os.path.islink(os.path.join(folder, name)):
            yield from _names(folder, f"{name}/")


def _resolved(path: str) -> str:
    return path if files.is_remote(path) else os.path.realpath(path)
