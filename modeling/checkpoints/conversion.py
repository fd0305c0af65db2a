"""Writes a stored model, with its heads and vocabulary, in another format."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Iterator
from typing import Any

from xlnet import files
from xlnet.arrays import Arrays
from xlnet.errors import InputError
from xlnet.modeling.checkpoints import heads, native, release
from xlnet.modeling.checkpoints.huggingface import folder as hf_folder
from xlnet.modeling.checkpoints.huggingface import peft
from xlnet.modeling.checkpoints.storage import StoredModel
from xlnet.modeling.weights import load_weights

WRITERS = {
    "xlnet": native.write_model,
    "release": release.write_model,
    "huggingface": hf_folder.write_model,
    "peft": peft.write_adapter,
}
_OBSTACLES = {"release": release.obstacles, "huggingface": hf_folder.obstacles, "peft": hf_folder.obstacles}
_MODEL_FILE = re.compile(
    r"(xlnet_|tokenizer_|adapter_|model_)?config\.json|(tokenizer|added_tokens)\.json|spiece\.model|.*\.safetensors|.*\.ckpt.*\.index"
    r"|(xlnet_model\.ckpt|tf_model|pytorch_model).*"
)


def convert(
    stored: StoredModel,
    output: str,
    to: str,
    *,
    head: str | None = None,
    summary_type: str | None = None,
    inexact: bool = False,
) -> None:
    """Does the work of `xlnet.convert`, for a model that is open."""
    from xlnet.modeling.backbone import XLNet  # loads Keras

    check_output(output)
    with _all_or_nothing(output):
        weights = stored.read_weights()
        backbone = {name: array for name, array in weights.items() if name.startswith("backbone/")}
        # Loading checks that the weights fit the config.
        load_weights(XLNet(stored.require_config()), backbone, source=stored.path, prefix="backbone/")
        task = _task(stored, weights, head, summary_type)
        description = dataclasses.replace(stored.description, task=task, step=stored.step)
        if not inexact and to in _OBSTACLES and (obstacles := _OBSTACLES[to](description, weights)):
            raise InputError(
                f"{stored.path} would give other outputs there: {'; '.join(obstacles)}. "
                "Set `inexact` to write it all the same, for instance to train it further."
            )
        if to == "peft":
            WRITERS[to](output, description, weights | stored.read_factors())
        else:
            WRITERS[to](output, dataclasses.replace(description, lora=None), weights)


def check_output(output: str) -> None:
    """Raises InputError if the folder already holds a model's file."""
    if taken := _model_files(output):
        raise InputError(f"{output} already holds a model's {taken[0]}. Choose another folder.")


def _task(stored: StoredModel, weights: Arrays, head: str | None, summary_type: str | None) -> dict[str, Any]:
    task, present = dict(stored.description.task), heads.fine_tuned_heads(weights)
    if not head and summary_type and len(present) == 1:
        [head] = present
    if "lm/bias" in weights:
        present["lm"] = heads.LANGUAGE_MODEL
    if head and head not in present:
        raise InputError(f"{stored.path} has no head {head!r}. It has: {', '.join(present) or 'none'}.")
    if head and heads.head_of(task) != present[head]:
        task = present[head].task
    if summary_type:
        own = heads.head_of(task)
        if not (own.is_pooled if own else task.get("kind") == "classification"):
            raise InputError("`summary_type` needs a head that pools the sequence; choose one with `head`.")
        if task.setdefault("summary_type", summary_type) != summary_type:
            raise InputError(
                f"`summary_type={summary_type}`, but the model was trained with {task['summary_type']}. "
                "Leave it out."
            )
    return task


def _model_files(folder: str) -> list[str]:
    return list(filter(_MODEL_FILE.fullmatch, files.listdir(folder)))


@contextlib.contextmanager
def _all_or_nothing(folder: str) -> Iterator[None]:
    """Makes the folder, and removes the model's files from it if the block fails."""
    existed = files.exists(folder)
    files.make_folder(folder)
    try:
        yield
    except BaseException:
        for name in _model_files(folder):
            files.remove(os.path.join(folder, name))
        if not existed and not files.listdir(folder):
            files.remove_folder(folder)
        raise
