"""Writes a model as ONNX graphs, and checks them against the model before they appear."""

import functools
import logging
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from xlnet import files, lazy
from xlnet.arrays import Arrays
from xlnet.data_utils.finetuning.packing import pack_inputs
from xlnet.errors import InputError
from xlnet.inference import onnx_runner
from xlnet.inference.batching import BatchFunction, as_batch
from xlnet.inference.keras_runner import KerasRunner
from xlnet.inference.runner import InferenceConfig
from xlnet.inference.staging import staged_export
from xlnet.modeling.checkpoints import native
from xlnet.modeling.checkpoints.storage import open_model
from xlnet.modeling.weights import weight_arrays
from xlnet.symbols import MASKED_LOGIT, ONNX_FILE, SYMBOLS
from xlnet.tasks.entry import entry_of
from xlnet.tasks.finetuning import FineTuningTask
from xlnet.tasks.inputs import has_options
from xlnet.tasks.setup import ModelOverrides

log = logging.getLogger(__name__)

# The root mean square of the gap, as a fraction of the outputs' own, or of 1 if they are smaller.
_LARGEST_GAP = {None: 1e-3, "int8": 0.5}


def export(runner: KerasRunner, task: FineTuningTask | None, folder: str, quantize: str | None) -> None:
    """Writes the task's model, if there is one, and the encoder."""
    for package in ("onnx", "onnxruntime"):
        lazy.required(package, extra="onnx")
    from xlnet.modeling.onnx.backbone import Backbone
    from xlnet.modeling.onnx.graph import Graph, WeightFile
    from xlnet.modeling.onnx.heads import Heads

    if files.is_remote(folder) or runner.settings.precision != "float32":
        raise InputError(
            "an ONNX export is written to a local folder, and in float32. `quantize=int8` makes it smaller."
        )
    graphs: dict[str, Callable[[Heads], Any]] = {
        ONNX_FILE: Heads.encoder,
        onnx_runner.MEMORY_FILE: Heads.encoder_with_memory,
    }
    if task:
        if not (head := entry_of(task).onnx_outputs):
            raise InputError("this task's head has no ONNX form. Export it as a SavedModel.")
        graphs |= {ONNX_FILE: functools.partial(head, task), onnx_runner.ENCODER_FILE: Heads.encoder}
    weights = weight_arrays(task.model) if task else weight_arrays(runner.backbone, "backbone/")
    with staged_export(folder) as partial:
        with open(os.path.join(partial, onnx_runner.WEIGHTS_FILE), "wb") as file:
            shared = WeightFile(file, onnx_runner.WEIGHTS_FILE)
            for name, outputs in graphs.items():
                graph = Graph(
                    weights, shared, is_int8=quantize == "int8", layer_norm_eps=runner.config.layer_norm_eps
                )
                files.write_bytes(
                    os.path.join(partial, name), graph.model(outputs(Heads(Backbone(graph, runner.config))))
                )
        described = runner.stored.description.task
        own = {"embedding": described["embedding"]} if "embedding" in described else {}
        native.write_description(
            partial, runner.setup.describe(task.describe() if task else own, runner.stored.step)
        )
        exported = onnx_runner.OnnxRunner(ModelOverrides().setup(open_model(partial)), InferenceConfig())
        depth = runner.config.n_layer
        ours, theirs = (each.predictor(task) if task else each.encoder(depth) for each in (runner, exported))
        largest, relative = _gaps(ours, theirs, _trial_batch(runner, task))
        if not relative <= _LARGEST_GAP[quantize]:
            raise InputError(
                f"the export's outputs are {relative:.2%} off the model's, so it was removed. Export it "
                "without `quantize`, or as a SavedModel."
            )
    log.info("On random inputs, the export's outputs are at most %.2g from the model's.", largest)


def _trial_batch(runner: KerasRunner, task: FineTuningTask | None) -> Arrays:
    """Returns pairs of random texts of several lengths, padded on the right."""
    rows = np.random.default_rng(0).integers(len(SYMBOLS), runner.config.n_token, (4, 24)).tolist()
    batch = as_batch([pack_inputs(row[:n], row[-2:]) for row, n in zip(rows, (19, 12, 4, 15), strict=True)])
    return {name: x.reshape(2, 2, -1) for name, x in batch.items()} if has_options(task) else batch


def _gaps(ours: BatchFunction, theirs: BatchFunction, batch: Arrays) -> tuple[float, float]:
    largest = relative = 0.0
    found = theirs(batch)
    for name, expected in ours(batch).items():
        # Near ties may put the starts in another order, and the ends follow them.
        if expected.dtype.kind == "f" and not name.startswith("end_"):
            is_used = batch["padding_mask"] if expected.ndim == 3 else expected > MASKED_LOGIT / 2
            expected, gap = expected[is_used], np.abs(found[name] - expected)[is_used]
            largest = max(largest, float(gap.max()))
            relative = max(relative, float(np.sqrt(np.mean(gap**2) / max(np.mean(expected**2), 1))))
    return largest, relative
