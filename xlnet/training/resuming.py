"""Decides whether the run in `model_dir` is the one that is asked for, and says in plain words how it differs."""

import logging
from collections.abc import Mapping
from typing import Any

from xlnet.errors import InputError

log = logging.getLogger(__name__)

START = "the starting model"  # the setting that holds a hash of its weights
AFRESH = "Choose another `model_dir`, or set `overwrite_model_dir` to start afresh."
# Settings whose values are hashes, which would tell a person nothing.
_HASHED = {
    "the data": "the training data",
    "the records' fingerprint": "the training data",
    "the vocabulary": "the vocabulary",
    START: START,
}


def changed_settings(
    folder: str, saved: Mapping[str, Any], wanted: Mapping[str, Any], step: int, allows_changes: bool
) -> list[str]:
    """Returns how the wanted settings differ from those of a checkpoint, if the run may go on with them."""
    names = [name for name, value in wanted.items() if saved.get(name, value) != value]
    is_finished = step >= wanted.get("train_steps", step + 1)
    # A model may have moved. Its path counts only for a finished run that stored no hash.
    may_change = {"train_steps", *["init_checkpoint"] * (START in saved or not is_finished)}
    changes = [_in_words(name, saved, wanted) for name in names if name not in may_change]
    if step > wanted.get("train_steps", step):
        changes.append(f"it has taken {step:,} steps, and {wanted['train_steps']:,} are asked for")
    if is_finished and "the data" in wanted and "the data" not in saved:
        changes.append("an earlier version finished it, so its training data can't be compared")
    if is_finished and changes:
        raise finished_otherwise(folder, changes)
    if changes and not allows_changes:
        raise InputError(
            f"{folder} holds a run with other settings: {'; '.join(changes)}. {AFRESH} To resume it, repeat its "
            "settings, or set `allow_changed_settings` to go on with the new ones."
        )
    if names := [name for name in names if name != "init_checkpoint" or START not in saved]:
        log.info(
            "Resuming with other settings: %s.", "; ".join(_in_words(name, saved, wanted) for name in names)
        )
    return changes


def finished_otherwise(folder: str, changes: list[str]) -> InputError:
    return InputError(
        f"{folder} holds a run with other settings, which has no step left to take: {'; '.join(changes)}. {AFRESH} "
        "To use its model as it is, don't ask for training."
    )


def _in_words(name: str, saved: Mapping[str, Any], wanted: Mapping[str, Any]) -> str:
    if name == START:
        old, new = (each.get("init_checkpoint") or "random weights" for each in (saved, wanted))
        return f"{START} was {old} and is now {new if new != old else 'another one in that place'}"
    if name in _HASHED:
        return f"{_HASHED[name]} has changed"
    return f"{name} was {saved[name]} and is now {wanted[name]}"
