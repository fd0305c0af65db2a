"""The one place that chooses, by device, how steps are executed."""

import contextlib
import functools
import logging
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from xlnet.training import cpu_tuning
from xlnet.training.config import RunConfig
from xlnet.training.devices import Devices

log = logging.getLogger(__name__)


def compiler(run: RunConfig) -> Callable[[Callable[..., Any]], Any]:
    """Returns a decorator that turns a replica's work into a graph, compiled by XLA unless that is turned off."""
    devices = run.connect()
    if devices.kind == "TPU":
        # Its strategy compiles each replica's whole step, and refuses a part that says jit_compile=False.
        return functools.partial(tf.function, autograph=False)
    use_xla = run.jit_compile is not False and (devices.kind == "GPU" or xla_works_on_cpu())
    return functools.partial(tf.function, jit_compile=use_xla, autograph=False)


def whole_step(step: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a step of all replicas as a graph. A call that has to compile gives back the compiler's memory."""
    this_call = contextlib.ExitStack()

    @functools.partial(tf.function, autograph=False)
    @functools.wraps(step)
    def graph(*arguments: Any) -> Any:
        this_call.enter_context(cpu_tuning.freed_memory_returned())  # this runs only while tracing
        return step(*arguments)

    def call(*arguments: Any) -> Any:
        with this_call:
            return graph(*arguments)

    return call


def warn_if_slow(precision: str, devices: Devices) -> None:
    if devices.kind != "CPU" or precision == "float32":
        return
    if precision == "float16" or cpu_tuning.lacks_bfloat16():
        log.warning("This CPU has no fast %s matmuls, so `precision=float32` would be faster.", precision)


@functools.cache
def xla_works_on_cpu() -> bool:
    """It doesn't in the tensorflow-tpu build."""
    try:
        tf.function(tf.square, jit_compile=True, autograph=False)(tf.ones(()))
    except tf.errors.OpError:
        log.warning("This build of TensorFlow can't compile for the CPU, so steps will be slower.")
        return False
    return True
