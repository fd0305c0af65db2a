"""Runs a stored model with Keras's engine: one backbone, with heads and graphs that are built on first use."""

import contextlib
import copy
import dataclasses
import functools
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from xlnet import engines
from xlnet.arrays import Arrays, Tensors, checked_finite
from xlnet.engines.base import Engine
from xlnet.errors import OutOfMemoryError
from xlnet.inference.batching import BatchFunction
from xlnet.inference.runner import InferenceConfig, Runner
from xlnet.lazy_tensorflow import out_of_memory_errors
from xlnet.modeling.backbone import XLNet
from xlnet.modeling.initializers import to_be_loaded
from xlnet.modeling.kernels import forward_only
from xlnet.modeling.language_model import LANGUAGE_MODELS
from xlnet.modeling.layers import dtype_policy_scope
from xlnet.modeling.weights import load_weights, weight_arrays
from xlnet.settings import check_choice
from xlnet.tasks.finetuning import FineTuningTask
from xlnet.tasks.setup import ModelSetup
from xlnet.tasks.stored import task_of_head
from xlnet.training.config import DTYPE_POLICIES

_BUILDING = threading.RLock()  # Keras's dtype policy is one for the whole process


class CompiledFunction:
    """A function of batches. XLA compiles it for a shape that `is_worth_it` picks, or for all if the engine must.

    `is_worth_it` is told how often the shape has come. Only the largest batches of a length count, since a long
    input leaves remainders of every size, and each program takes time and memory.
    """

    def __init__(
        self,
        engine: Engine,
        model: keras.Model,
        function: Callable[[Tensors], Tensors],
        is_worth_it: Callable[[int], bool],
    ) -> None:
        self._engine, self._is_worth_it, function = engine, is_worth_it, forward_only()(function)
        self._compiled = engine.compile(function, model.weights)
        self._traced = (
            self._compiled if engine.compiles_every_shape else engine.trace(function, model.weights)
        )
        self._runs, self._compiled_shapes = Counter[tuple[Any, ...]](), set[tuple[Any, ...]]()
        self._most_rows = Counter[tuple[int, ...]]()

    def __call__(self, batch: Arrays) -> Arrays:
        shapes = tuple((name, array.shape) for name, array in batch.items())
        rows, lengths = len(batch["token_ids"]), batch["token_ids"].shape[1:]
        self._most_rows[lengths] = max(self._most_rows[lengths], rows)
        self._runs[shapes] += rows == self._most_rows[lengths]
        if self._is_worth_it(self._runs[shapes]) and self._engine.can_compile:
            self._compiled_shapes.add(shapes)
        function = self._compiled if shapes in self._compiled_shapes else self._traced
        try:
            return checked_finite({name: np.array(value) for name, value in function(batch).items()})
        except out_of_memory_errors():
            raise OutOfMemoryError(
                f"the device ran out of memory on a batch of shape {list(batch['token_ids'].shape)}. "
                "Lower `max_seq_length` or `mem_len`."
            ) from None


class KerasRunner(Runner):
    def __init__(self, setup: ModelSetup, settings: InferenceConfig) -> None:
        super().__init__(setup, settings)
        self.engine = engines.local()
        self.pads_batches = self.engine.compiles_every_shape
        self._compiled: dict[Hashable, CompiledFunction] = {}
        self._backbone: XLNet | None = None
        self.generation_cache: Any = None
        # The backbone's arrays are let go once it holds them, so nothing else may keep a reference.
        self._arrays = self.stored.read_weights()
        self.stored = dataclasses.replace(self.stored, read_weights=self._read_weights)
        self.setup = dataclasses.replace(
            self.setup, start=dataclasses.replace(self.stored, read_weights=dict)
        )

    def _read_weights(self) -> Arrays:
        with self.lock:
            return weight_arrays(self.backbone, "backbone/") | self._arrays

    @property
    def objective(self) -> str:
        objective = self.stored.description.task.get("objective", "permutation")
        check_choice("objective", objective, tuple(LANGUAGE_MODELS))
        return objective

    @property
    def backbone(self) -> XLNet:
        with self.lock:
            if not self._backbone:
                with self._building():
                    backbone = XLNet(self.config, dataclasses.replace(self.setup.options, mem_len=0))
                own = {
                    name: self._arrays.pop(name) for name in [*self._arrays] if name.startswith("backbone/")
                }
                load_weights(backbone, own, source=self.stored.path, prefix="backbone/")
                self._backbone = backbone
            return self._backbone

    @functools.cached_property
    def language_model(self) -> Any:
        return self.with_heads(LANGUAGE_MODELS[self.objective], self.stored.read_weights())

    def with_heads(self, build_model: Callable[[XLNet], keras.Model], weights: Arrays) -> Any:
        """Returns the model that `build_model` makes of the shared backbone, with the heads of `weights`."""
        backbone = self.backbone
        with self._building():
            model = build_model(backbone)
        load_weights(model, weights, source=self.stored.path, has_backbone=True)
        return model

    @contextlib.contextmanager
    def _building(self) -> Iterator[None]:
        with _BUILDING, to_be_loaded(), dtype_policy_scope(DTYPE_POLICIES[self.settings.precision]):
            yield

    def compiled(
        self, key: Hashable, model: keras.Model, function: Callable[[Tensors], Tensors]
    ) -> CompiledFunction:
        """Returns a `function` of the model as a graph. Later calls with the same `key` get the first one."""
        with self.lock:
            if key not in self._compiled:
                self._compiled[key] = CompiledFunction(self.engine, model, function, self.is_worth_compiling)
            return self._compiled[key]

    def _open_task(self) -> FineTuningTask | None:
        settings = self.settings
        if isinstance(settings.task, FineTuningTask):
            task: FineTuningTask | None = copy.copy(settings.task)
            weights = settings.task.stored_weights(self.stored, for_training=False)
        else:
            weights, length = self.stored.read_weights(), settings.max_seq_length
            task = task_of_head(
                self.setup, weights, head=settings.head, max_seq_length=length, own=settings.task
            )
        if task:
            task.model = self.with_heads(task.build_model, weights)
        return task

    def predictor(self, task: FineTuningTask) -> BatchFunction:
        return self.compiled("predict", task.model, task.infer)

    def encoder(self, depth: int) -> BatchFunction:
        backbone = self.backbone
        return self.compiled(
            ("embed", depth),
            backbone,
            lambda batch: {"hidden": ops.cast(backbone(batch, depth=depth)["hidden"], "float32")},
        )

    def encoder_with_memory(self, depth: int) -> BatchFunction:
        backbone = self.backbone

        def encode(batch: Tensors) -> Tensors:
            inputs = {"token_ids": batch["token_ids"]}
            if "memory" in batch:
                inputs["memory"] = ops.unstack(ops.cast(batch["memory"], backbone.compute_dtype), depth)
            outputs = backbone(inputs, depth=depth, mem_len=self.settings.mem_len)
            wanted = {"hidden": outputs["hidden"]}
            if outputs.get("memory"):
                wanted["memory"] = ops.stack(outputs["memory"])
            return {name: ops.cast(value, "float32") for name, value in wanted.items()}

        return self.compiled(("embed with memory", depth), backbone, encode)
