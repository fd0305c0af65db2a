"""Exports a model for serving, as a SavedModel or as ONNX."""

import copy
import dataclasses
import os
import pickle
import subprocess
import sys
import tempfile

from xlnet import backends, lazy
from xlnet.errors import InputError
from xlnet.inference import onnx_export
from xlnet.inference.embedding import Recipe, own_recipe
from xlnet.inference.keras_runner import KerasRunner
from xlnet.inference.runner import ExportConfig, InferenceConfig
from xlnet.inference.staging import check_destination
from xlnet.modeling.checkpoints import lora
from xlnet.modeling.checkpoints.storage import StoredModel
from xlnet.modeling.config import XLNetOptions
from xlnet.tasks.base import XLNetTask
from xlnet.tasks.finetuning import FineTuningTask
from xlnet.tasks.setup import ModelSetup
from xlnet.tasks.stored import has_one_head


def export_task(task: XLNetTask, folder: str, step: int | None, config: ExportConfig) -> None:
    """Exports a copy of a task's present model, free of its devices, precision and memory."""
    weights = lora.merged(task.arrays(), task.setup.options.lora_alpha or 0)
    stored = StoredModel("the Estimator", task.setup.describe(task.describe(), step), lambda: weights, step)
    setup = dataclasses.replace(task.setup, options=XLNetOptions(), start=stored)
    served = copy.copy(task) if isinstance(task, FineTuningTask) else None
    export(_runner_for(setup, InferenceConfig(), served), served, folder, config)


def export(runner: KerasRunner, task: FineTuningTask | None, folder: str, config: ExportConfig) -> None:
    """Writes the task's model or, without a task, the encoder."""
    check_destination(folder)
    if task and not has_one_head(task.describe()):
        raise InputError(
            "an export holds one head, and this model has several or none. Use xlnet.load(model_dir, head=...).export."
        )
    recipe = Recipe() if task else own_recipe(runner)
    if recipe.pooling != "mean" or recipe.normalize:
        raise InputError(
            f"an exported encoder's vector is the plain mean, which the modules.json of {runner.stored.path} doesn't "
            "ask for. Export a copy without that file, and pool its `hidden` output as the modules do."
        )
    if config.format == "onnx":
        onnx_export.export(runner, task, folder, config.quantize)
    elif backends.keras_backend() == "tensorflow":
        from xlnet.inference.saved_model import write_saved_model

        write_saved_model(runner, task, folder, raw_text=config.raw_text)
    else:
        _export_in_tensorflow_process(runner, task, folder, config)


def _runner_for(setup: ModelSetup, settings: InferenceConfig, task: FineTuningTask | None) -> KerasRunner:
    """Returns a runner, and gives the task a model of that runner's."""
    runner = KerasRunner(setup, settings)
    if task:
        task.model = runner.with_heads(task.build_model, runner.stored.read_weights())
    return runner


def _export_in_tensorflow_process(
    runner: KerasRunner, task: FineTuningTask | None, folder: str, config: ExportConfig
) -> None:
    """A SavedModel is a graph of Keras on TensorFlow, and a process has one backend."""
    if task:
        task = copy.copy(task)
        for built in ("model", "weights"):
            vars(task).pop(built, None)
    start = dataclasses.replace(runner.stored, read_weights=runner.stored.read_weights().copy)
    setup = dataclasses.replace(runner.setup, start=start)
    # cloudpickle also carries a task's class that was defined in a notebook.
    job = lazy.required("cloudpickle", extra="jax").dumps(
        (setup, dataclasses.replace(runner.settings, task=None), task, folder, config)
    )
    environment = {
        "KERAS_BACKEND": "tensorflow",
        "CUDA_VISIBLE_DEVICES": "-1",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    with tempfile.NamedTemporaryFile("r") as complaint:
        command = [sys.executable, "-m", __name__, complaint.name]
        done = subprocess.run(command, input=job, env=os.environ | environment, capture_output=True)
        if message := complaint.read():
            raise InputError(message)
    if done.returncode:
        raise RuntimeError(
            f"the process that writes the SavedModel failed:\n{done.stderr.decode(errors='replace')}"
        )


def _export_job(complaint_path: str) -> None:
    setup, settings, task, folder, config = pickle.load(sys.stdin.buffer)
    try:
        export(_runner_for(setup, settings, task), task, folder, config)
    except InputError as error:
        with open(complaint_path, "w") as file:
            file.write(str(error))


if __name__ == "__main__":
    _export_job(sys.argv[1])
