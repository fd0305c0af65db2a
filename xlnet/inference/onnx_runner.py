"""Runs an ONNX export with ONNX Runtime. Nothing here loads TensorFlow."""

import functools
import os
from typing import Any

import numpy as np

from xlnet import files, lazy
from xlnet.arrays import Arrays, checked_finite
from xlnet.data_utils.pretraining.workers import available_cores
from xlnet.errors import InputError
from xlnet.inference.batching import BatchFunction
from xlnet.inference.runner import InferenceConfig, Runner
from xlnet.modeling.checkpoints.storage import check_unchanged
from xlnet.symbols import ONNX_FILE
from xlnet.tasks.finetuning import FineTuningTask
from xlnet.tasks.setup import ModelSetup
from xlnet.tasks.stored import task_of_head

ENCODER_FILE, MEMORY_FILE, WEIGHTS_FILE = "encoder.onnx", "encoder_with_memory.onnx", "weights.bin"


class OnnxRunner(Runner):
    tokens_per_batch = 512  # past this, the attention scores leave the CPU's cache, and a batch gains nothing
    pads_shapes = False

    def __init__(self, setup: ModelSetup, settings: InferenceConfig) -> None:
        super().__init__(setup, settings)
        self._folder, self._sessions = os.path.dirname(self.stored.path), dict[str, Any]()
        if files.is_remote(self._folder) or settings.precision != "float32" or settings.head:
            raise InputError(
                f"{self._folder} is an ONNX export: it must be a local folder, and takes no `precision` or `head`."
            )
        self._stamp = files.stamp_of(self.stored.path)
        self._session(ONNX_FILE)

    def _open_task(self) -> FineTuningTask | None:
        described, length = self.stored.description.task, self.settings.max_seq_length
        if described.get("long_text") == "memory" and (length or 0) > described["max_seq_length"]:
            raise InputError(
                f"this export reads any text whole, in segments of {described['max_seq_length']} tokens. Leave out "
                "`max_seq_length`."
            )
        return task_of_head(self.setup, None, max_seq_length=length)

    def predictor(self, task: FineTuningTask) -> BatchFunction:
        return functools.partial(self._run, ONNX_FILE)

    def encoder(self, depth: int) -> BatchFunction:
        if depth != self.config.n_layer:
            raise InputError(
                "an ONNX export gives only the last layer. Leave out `layer`, or use the model itself."
            )
        return functools.partial(self._run, ENCODER_FILE if self.task else ONNX_FILE)

    def encoder_with_memory(self, depth: int) -> BatchFunction:
        def encode(batch: Arrays) -> Arrays:
            empty = np.zeros((depth, len(batch["token_ids"]), 0, self.config.d_model), np.float32)
            outputs = self._run(MEMORY_FILE, {"memory": empty} | batch)
            memory = np.concatenate([batch.get("memory", empty), outputs.pop("states")], axis=2)
            return outputs | {"memory": memory[:, :, max(memory.shape[2] - self.settings.mem_len, 0) :]}

        return encode

    def _run(self, name: str, batch: Arrays) -> Arrays:
        session = self._session(name)
        inputs = {each.name: batch[each.name] for each in session.get_inputs()}
        inputs |= {key: x.astype(np.int32) for key, x in inputs.items() if x.dtype == bool}
        names = [each.name for each in session.get_outputs()]
        return checked_finite(dict(zip(names, session.run(names, inputs), strict=True)))

    def _session(self, name: str) -> Any:
        with self.lock:
            if name not in self._sessions:
                check_unchanged(self.stored.path, self._stamp)
                runtime = lazy.required("onnxruntime")
                options, path = runtime.SessionOptions(), os.path.join(self._folder, name)
                options.log_severity_level = 4
                options.enable_mem_pattern = False  # it would keep a plan for each shape
                if (cores := available_cores()) != os.cpu_count():
                    options.intra_op_num_threads = cores
                try:
                    self._sessions[name] = runtime.InferenceSession(
                        path, options, providers=["CPUExecutionProvider"]
                    )
                except Exception as error:  # its errors share no base class
                    raise InputError(
                        f"{path} can't be loaded ({error!s:.300}). Copy the whole folder again."
                    ) from None
            return self._sessions[name]
