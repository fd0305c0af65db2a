"""Where JAX runs: on the devices of this machine, or with a process on each of several."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

import jax

from xlnet.engines import heap
from xlnet.engines.config import DeviceConfig
from xlnet.engines.jax.engine import JaxEngine
from xlnet.engines.jax.placement import Placement
from xlnet.errors import InputError

CACHE_BYTES = 4 << 30


def connect(config: DeviceConfig) -> JaxEngine:
    if config.strategy:
        raise InputError(
            "`strategy` is TensorFlow's, and Keras runs on JAX. Leave it out to use all devices."
        )
    set_up(config)
    # Only the main thread's heap can keep a step's memory.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if config.dry_run:
        placement = Placement.on(jax.local_devices()[:1], shard_state=config.shard_state)
        return JaxEngine(placement=placement, **config.planned_devices(_kind(), jax.local_device_count()))
    if config.num_core_per_host and jax.config.values["jax_num_cpu_devices"] < config.num_core_per_host:
        # Virtual devices let a command that is written for several GPUs run as it is.
        with contextlib.suppress(RuntimeError):  # JAX has started
            jax.config.update("jax_num_cpu_devices", config.num_core_per_host)
    if not jax.distributed.is_initialized():
        _join_hosts(config)
    if config.use_tpu and _kind() != "TPU":
        raise InputError(
            "JAX finds no TPU on this machine. Run the command on every host of the TPU, after "
            "`pip install 'jax[tpu]'`; only `backend=tensorflow` drives one from afar. Or leave out `use_tpu`."
        )
    count = None if config.use_tpu else config.num_core_per_host
    if count and count > jax.local_device_count():
        raise InputError(
            f"`num_core_per_host={count}`, but JAX has started with {jax.local_device_count()} {_kind()}s. Lower it."
        )
    if _kind() == "CPU":
        heap.keep_large_buffers()
    devices = [each for host in range(jax.process_count()) for each in jax.local_devices(host)[:count]]
    engine = JaxEngine(
        placement=Placement.on(devices, shard_state=config.shard_state),
        kind=_kind(),
        replicas=len(devices),
        hosts=jax.process_count(),
        processes=jax.process_count(),
        is_chief=jax.process_index() == 0,
    )
    engine.wait_for_all()  # CPU hosts must first meet within 30 s of each other, and tokenizing may take longer
    return engine


def local() -> JaxEngine:
    return JaxEngine(placement=Placement.on(jax.local_devices()[:1]), kind=_kind())


def _kind() -> str:
    try:
        return jax.default_backend().upper()
    except RuntimeError as error:
        raise InputError(
            f"JAX can't start ({str(error).strip().splitlines()[0]}). Check JAX_PLATFORMS, and that no other "
            "process holds the device."
        ) from None


def set_up(config: DeviceConfig) -> None:
    """The user's own choice of a compilation cache stands."""
    if not config.tf32:
        jax.config.update("jax_default_matmul_precision", "float32")
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "xlnet-tf2", "jax").expanduser()
        with contextlib.suppress(OSError):  # a read-only home gets no cache
            folder.mkdir(0o700, parents=True, exist_ok=True)  # it holds code, so nobody else may write there
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)


def _join_hosts(config: DeviceConfig) -> None:
    """The cluster is that of TF_CONFIG, as for TensorFlow, or one that JAX can find by itself."""
    stated = os.environ.get("TF_CONFIG")
    if not stated and config.num_hosts == 1:
        return
    if "jax_enable_preemption_service" in jax.config.values:  # from JAX 0.8.2 on
        jax.config.update("jax_enable_preemption_service", False)  # it swallows a SIGTERM outside the loop
    try:
        jax.distributed.initialize(**_cluster(stated) if stated else {})
    except (ValueError, KeyError, TypeError, IndexError, AttributeError, RuntimeError) as error:
        cause = f"TF_CONFIG={stated}" if stated else f"`num_hosts={config.num_hosts}`"
        raise InputError(
            f"JAX can't join the hosts of {cause} ({error!r}). Give each host a TF_CONFIG with the `cluster` "
            "and its own `task`, and connect before JAX first runs an op."
        ) from None


def _cluster(tf_config: str) -> dict[str, Any]:
    """The first process is the chief, and its address that of JAX's coordinator."""
    content = json.loads(tf_config)
    jobs = {job: content["cluster"].get(job, []) for job in ("chief", "worker")}
    addresses = [*jobs["chief"], *jobs["worker"]]
    return {
        "coordinator_address": addresses[0],
        "num_processes": len(addresses),
        "process_id": addresses.index(jobs[content["task"]["type"]][int(content["task"]["index"])]),
        "cluster_detection_method": "deactivate",
    }
