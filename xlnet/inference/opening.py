"""Chooses the runner for a stored model, and loads Keras only if that needs it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xlnet import engines
from xlnet.inference.onnx_runner import OnnxRunner
from xlnet.inference.runner import InferenceConfig, Runner
from xlnet.tasks.setup import ModelSetup

if TYPE_CHECKING:
    from xlnet.inference.keras_runner import KerasRunner


def open_runner(setup: ModelSetup, settings: InferenceConfig) -> Runner:
    if setup.start and setup.start.is_onnx:
        return OnnxRunner(setup, settings)
    engines.load()
    from xlnet.inference.keras_runner import KerasRunner

    return KerasRunner(setup, settings)


def with_weights(runner: Runner) -> KerasRunner:
    """Returns the runner, or refuses an ONNX export, which has only the graphs that it was written with."""
    if runner.stored.is_onnx:
        runner.stored.read_weights()
    return runner  # type: ignore[return-value]
