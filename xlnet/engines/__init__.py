"""The engines, TensorFlow and JAX. Each holds devices, gradients and compiling, and knows nothing of tasks."""

import importlib
import logging
from typing import Any

from xlnet import backends
from xlnet.arrays import Tensor
from xlnet.engines import cpu_tuning
from xlnet.engines.base import Engine, Function
from xlnet.engines.config import DeviceConfig
from xlnet.lazy import required
from xlnet.lazy_tensorflow import leave_accelerators_to_jax, tf

log = logging.getLogger(__name__)


def connect(config: DeviceConfig) -> Engine:
    """Sets up the devices that `config` asks for, and returns their engine."""
    return _warned(load(config).connect(config))


def connect_one(config: DeviceConfig | None = None) -> Engine:
    """Sets up the first accelerator or else the CPU, for work on one device, and returns its engine."""
    load(config).set_up(config or DeviceConfig())
    return _warned(local())


def local() -> Engine:
    """Returns the engine of that device, and changes no setting."""
    return load().local()


def load(config: DeviceConfig | None = None) -> Any:
    """Imports the engine that `config` or else Keras names, and returns its module `devices`."""
    config = config or DeviceConfig()
    backend = backends.choose(config.backend, use_tpu=bool(config.use_tpu), tpu=config.tpu or config.master)
    required(backend, extra="")
    required("keras", extra="")
    leave_accelerators_to_jax()
    return importlib.import_module(f"xlnet.engines.{backend}.devices")


def shared_trace(run: Function, repeats: int, seed: Tensor, x: Tensor) -> Function | None:
    """Returns `run(seed, x, *others)` as one trace for repeated layers, or None if plain calls are quicker."""
    if (backend := backends.keras_backend()) not in backends.BACKENDS:
        return None
    return importlib.import_module(f"xlnet.engines.{backend}.shared_trace").shared_trace(
        run, repeats, seed, x
    )


def warn_if_slow(precision: str, engine: Engine) -> None:
    if engine.kind != "CPU" or precision == "float32":
        return
    if precision == "float16" or cpu_tuning.lacks_bfloat16():
        log.warning("This CPU has no fast %s matmuls, so `precision=float32` would be faster.", precision)


def _warned(engine: Engine) -> Engine:
    if engine.kind == "CPU":
        backends.warn_of_idle_accelerators(tensorflow_gpus=lambda: tf.config.list_physical_devices("GPU"))
    return engine
