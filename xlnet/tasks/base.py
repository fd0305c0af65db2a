"""What all of XLNet's tasks share: a backbone under some heads, where it starts from, and how it is saved."""

from __future__ import annotations

import abc
import contextlib
import dataclasses
import functools
import hashlib
import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from xlnet import files, json_files, tf_checkpoints
from xlnet.arrays import Arrays
from xlnet.data_utils.vocabulary_file import pieces_of
from xlnet.errors import DivergenceError, InputError, MissingError
from xlnet.lazy import keras
from xlnet.modeling.checkpoints import lora, native
from xlnet.modeling.checkpoints.storage import StoredModel, read_model
from xlnet.modeling.weights import load_weights, named_weights, weight_arrays
from xlnet.tasks.setup import ModelSetup
from xlnet.training.optimizer import Weight
from xlnet.training.resuming import START
from xlnet.training.task import Task

if TYPE_CHECKING:
    from xlnet.modeling.backbone import XLNet


_PRETRAINED_PARTS = {"backbone", "lm"}  # training may start any other head from random weights
_HIDDEN_MATRIX = re.compile(r"backbone/layer_\d+/(attention/\w+|feed_forward/\w+/kernel)")
_LARGEST_WEIGHT = 1e5  # trained weights stay below 100, and an attention score multiplies four of them
_MEANING_OF_WEIGHTS = ("kind", "summary_type", "use_summ_proj", "labels", "formulation")


class XLNetTask(Task):
    kind: ClassVar[str] = "custom"  # what config.json calls it
    setup: ModelSetup
    model: keras.Model

    @abc.abstractmethod
    def build_model(self, backbone: XLNet) -> keras.Model:
        """Returns the backbone with the task's heads."""

    @abc.abstractmethod
    def describe(self) -> dict[str, Any]:
        """Returns what config.json says of the task: its `kind`, and all else that using the model takes."""

    def build(self, dtype_policy: str) -> Mapping[str, Weight]:
        from xlnet.modeling.backbone import XLNet
        from xlnet.modeling.layers import dtype_policy_scope

        has_lora = bool(self.setup.options.lora_rank)
        with dtype_policy_scope(dtype_policy):
            self.model = self.build_model(XLNet(self.setup.config, self.setup.options))
        # As in the release, LayerNorm and biases don't decay, though the three attention biases do.
        return {
            name: Weight(
                each,
                decays=not name.endswith(("bias", "gamma", "beta")),
                frozen=not each.trainable
                or (has_lora and name.startswith("lm/")),  # it is tied to the embedding
                is_saved=not (has_lora and name.startswith("backbone/")) or bool(lora.FACTOR.fullmatch(name)),
                is_hidden_matrix=bool(_HIDDEN_MATRIX.fullmatch(name)),
            )
            for name, each in named_weights(self.model).items()
        }

    @property
    def recompute(self) -> bool | None:
        return self.setup.options.recompute

    def rough_bytes(self, example: Arrays, *, keeps_layers: bool) -> int:
        config, token_ids = self.setup.config, example["token_ids"]
        keys = token_ids.shape[-1] + self.setup.options.mem_len
        floats = 16 * config.d_model + 2 * config.n_head * keys  # of a token in a layer
        logits = config.n_token if "lm/bias" in self.weights else 0
        return 4 * token_ids.size * (floats * (config.n_layer + 2 if keeps_layers else 2) + logits)

    def warm_start(self, *, for_training: bool) -> int:
        if not self.setup.start:
            if for_training and self.setup.options.lora_rank:
                raise InputError("LoRA adapts a trained model. Name one with `init_checkpoint`.")
            return super().warm_start(for_training=for_training)
        return self.load_stored(self.setup.start, for_training=for_training)

    def load(self, path: str) -> int:
        stored = read_model(path)
        check_compatible(self, stored)
        return self.load_stored(stored, for_training=False)

    def load_stored(self, stored: StoredModel, *, for_training: bool) -> int:
        heads = {name.partition("/")[0] for name in named_weights(self.model)} - _PRETRAINED_PARTS
        weights = self.stored_weights(stored, for_training=for_training)
        ours, theirs = self._lora, stored.description.lora
        is_same_run = ours and theirs and (ours.alpha, ours.fingerprint) == (theirs.alpha, theirs.fingerprint)
        if ours and is_same_run and not for_training:
            factors = stored.read_factors()  # kept apart, since this model may be saved again
            if factors.keys() == lora.factors_in(self.weights).keys():
                weights = lora.merged(weights | factors, -ours.alpha) | factors
        load_weights(self.model, weights, source=stored.path, may_be_new=heads if for_training else ())
        return stored.step or 0

    def stored_weights(self, stored: StoredModel, *, for_training: bool) -> Arrays:
        """Returns a stored model's weights under this task's names."""
        return stored.read_weights()

    def settings(self) -> dict[str, Any]:
        setup = self.setup
        options = dataclasses.asdict(setup.options)
        del options["recompute"]  # changes no result
        digest = setup.tokenizer and hashlib.sha256(setup.tokenizer.model_bytes).hexdigest()[:12]
        sources = {"the vocabulary": digest, "init_checkpoint": setup.start and setup.start.path}
        with contextlib.suppress(MissingError):  # a run can be resumed once that model is gone
            sources[START] = setup.start and setup.start.fingerprint()
        return dataclasses.asdict(setup.config) | options | self.describe() | sources

    def check_weights(self, step: int) -> None:
        for name, weight in self.weights.items():
            size = 0 if weight.frozen else max(-(values := weight.variable.numpy()).min(), values.max())
            if not size < _LARGEST_WEIGHT:
                raise DivergenceError(
                    f"{name} has reached {size:.3g} at step {step}, where the outputs overflow, so the run has stopped "
                    "without saving. Lower `learning_rate`, and set `allow_changed_settings` to resume."
                )

    def save(self, folder: str, step: int | None, *, last_step: int | None = None) -> None:
        description = dataclasses.replace(
            self.setup.describe(self.describe(), step), last_step=last_step, lora=self._lora
        )
        if step is None:
            native.write_description(folder, description)
        else:
            native.write_model(folder, description, self.arrays())

    def arrays(self) -> Arrays:
        """Returns the weights in float32. Those that are held in bfloat16 get their digits back from the base model."""
        arrays, exact = weight_arrays(self.model), {}
        if rounded := {name: array for name, array in arrays.items() if array.dtype.name == "bfloat16"}:
            with contextlib.suppress(MissingError):
                exact = self.setup.start.read_weights() if self.setup.start else {}
        for name, array in rounded.items():
            own = exact.pop(name, array).astype("float32")
            arrays[name] = np.where(own.astype(array.dtype) == array, own, array.astype("float32"))
        return arrays

    @functools.cached_property
    def _lora(self) -> lora.Lora | None:
        if not (start := self.setup.start) or not (alpha := self.setup.options.lora_alpha):
            return None
        path = start.path if files.is_remote(start.path) else os.path.abspath(start.path)
        return lora.Lora(alpha, path, start.fingerprint())


def check_model_dir(folder: str) -> None:
    """A new run may start where one of ours never reached a checkpoint, but not on top of a model."""
    config = os.path.join(folder, native.CONFIG_FILE)
    content = json_files.read(config) if files.exists(config) else {"format": native.FORMAT}
    is_foreign = not isinstance(content, dict) or content.get("format") != native.FORMAT
    if is_foreign or tf_checkpoints.holds_model(folder):
        raise InputError(
            f"{folder} holds a model or a config.json, but no run of ours to resume or to overwrite. "
            "Choose another `model_dir`; `init_checkpoint` starts it from a model."
        )


def check_compatible(task: XLNetTask, other: StoredModel) -> None:
    """Raises InputError unless another model's weights mean what the task's do, since only they are loaded."""
    start = task.setup.start
    if start and os.path.dirname(other.path) == os.path.dirname(start.path):
        return
    ours, theirs = _meaning(task.setup.describe(task.describe(), None)), _meaning(other.description)
    if differing := [name for name, value in theirs.items() if ours.get(name, value) != value]:
        raise InputError(
            f"{other.path} differs from this task's model in {', '.join(differing)}. "
            "Use it in a command or an Estimator of its own."
        )


def _meaning(description: native.ModelDescription) -> dict[str, Any]:
    """Returns those settings that a description states and that give weights their meaning."""
    settings = {name: description.task[name] for name in _MEANING_OF_WEIGHTS if name in description.task}
    settings |= {**(vars(description.config) if description.config else {}), **description.tokenizer}
    return settings | ({"vocabulary": pieces_of(description.vocabulary)} if description.vocabulary else {})
