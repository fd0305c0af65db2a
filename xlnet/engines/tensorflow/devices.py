"""Where TensorFlow runs: one device, several on a machine, several machines, or a TPU."""

import contextlib
import dataclasses
import os

import tensorflow as tf

from xlnet.engines import cpu_tuning
from xlnet.engines.config import DeviceConfig
from xlnet.engines.tensorflow.engine import TensorFlowEngine
from xlnet.errors import InputError


def connect(config: DeviceConfig) -> TensorFlowEngine:
    """Sets up the devices that `config` asks for, or describes those of the user's own strategy."""
    if config.strategy and (config.use_tpu or config.num_core_per_host or config.dry_run):
        raise InputError(
            "`strategy` chooses the devices; leave out `use_tpu`, `num_core_per_host` and `dry_run`."
        )
    if config.shard_state:
        raise InputError("only the JAX engine has `shard_state`. Set `backend=jax`, or leave it out.")
    if not config.use_tpu:
        set_up(config)
    kind = _local_kind()
    if config.dry_run:
        engine = TensorFlowEngine(**config.planned_devices(kind, len(tf.config.get_visible_devices(kind))))
    else:
        engine = _described(config.strategy or _strategy(config, kind), kind)
    return dataclasses.replace(engine, jit_compile=config.jit_compile)


def set_up(config: DeviceConfig) -> None:
    """`tf32` only allows it, so a program that has turned TF32 off keeps it off."""
    _grow_memory()
    if not config.tf32:
        tf.config.experimental.enable_tensor_float_32_execution(False)


def _grow_memory() -> None:
    """TensorFlow would otherwise take all of each card's memory at once. The user's own choice stands."""
    gpus = tf.config.list_physical_devices("GPU")
    is_chosen = "TF_FORCE_GPU_ALLOW_GROWTH" in os.environ or any(
        tf.config.get_logical_device_configuration(gpu)
        or tf.config.experimental.get_memory_growth(gpu) is not None
        for gpu in gpus
    )
    if not is_chosen:
        with contextlib.suppress(RuntimeError):  # the program has already started TensorFlow
            for gpu in gpus:
                tf.config.experimental.set_memory_growth(gpu, True)


def local() -> TensorFlowEngine:
    return TensorFlowEngine(kind=_local_kind())


def _local_kind() -> str:
    return "GPU" if tf.config.get_visible_devices("GPU") else "CPU"


def _described(strategy: tf.distribute.Strategy, kind: str) -> TensorFlowEngine:
    engine = TensorFlowEngine(strategy=strategy, kind=kind, replicas=strategy.num_replicas_in_sync)
    if isinstance(strategy, tf.distribute.TPUStrategy | tf.distribute.experimental.TPUStrategy):
        return dataclasses.replace(engine, kind="TPU", hosts=strategy.extended.num_hosts)
    if isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy):
        workers = engine.replicas // len(strategy.extended.worker_devices)
        is_chief = strategy.extended.should_checkpoint
        return dataclasses.replace(engine, hosts=workers, processes=workers, is_chief=is_chief)
    return engine


def _strategy(config: DeviceConfig, kind: str) -> tf.distribute.Strategy:
    if config.use_tpu:
        return _connect_to_tpu(config)
    if kind == "CPU":
        cpu_tuning.set_tensorflow_defaults()
    if os.environ.get("TF_CONFIG"):
        return _join_workers(kind, config.num_core_per_host)
    names = _gpus(config.num_core_per_host) if kind == "GPU" else _cpus(config.num_core_per_host or 1)
    if len(names) == 1:
        return tf.distribute.get_strategy()
    reduction = tf.distribute.ReductionToOneDevice() if kind == "CPU" else None
    return tf.distribute.MirroredStrategy(names, cross_device_ops=reduction)


def _connect_to_tpu(config: DeviceConfig) -> tf.distribute.Strategy:
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(
            tpu=config.tpu or config.master or os.environ.get("TPU_NAME") or "local",
            zone=config.tpu_zone,
            project=config.gcp_project,
        )
        tf.config.experimental_connect_to_cluster(resolver)
        tf.tpu.experimental.initialize_tpu_system(resolver)
        return tf.distribute.TPUStrategy(resolver)
    except (ValueError, RuntimeError, ImportError, OSError, tf.errors.OpError) as error:
        raise InputError(
            f"no TPU could be reached ({str(error).strip().splitlines()[0]}). Check `tpu`, `tpu_zone` and "
            "`gcp_project`, and that tensorflow-tpu or else jax[tpu] is installed, or leave out `use_tpu`."
        ) from None


def _join_workers(kind: str, count: int | None) -> tf.distribute.Strategy:
    """A worker takes all the GPUs that it sees, or else one CPU device."""
    visible = tf.config.get_visible_devices(kind)
    if count and count > len(visible):
        raise InputError(f"`num_core_per_host={count}`, but this worker has {len(visible)} {kind}. Lower it.")
    if count and count < len(visible):
        try:
            tf.config.set_visible_devices(visible[:count], kind)
        except RuntimeError:
            raise InputError(
                f"TensorFlow has already started with {len(visible)} GPUs. Leave out `num_core_per_host`, and "
                "choose them with CUDA_VISIBLE_DEVICES."
            ) from None
    # Unless it is asked for NCCL, TensorFlow reduces over gRPC.
    means = tf.distribute.experimental.CommunicationImplementation["NCCL" if kind == "GPU" else "AUTO"]
    options = tf.distribute.experimental.CommunicationOptions(implementation=means)
    try:
        return tf.distribute.MultiWorkerMirroredStrategy(communication_options=options)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"TF_CONFIG={os.environ['TF_CONFIG']} can't be used ({error}). Correct it, or unset it."
        ) from None


def _gpus(count: int | None) -> list[str]:
    names = [device.name for device in tf.config.list_logical_devices("GPU")]
    if count and count > len(names):
        raise InputError(f"`num_core_per_host={count}`, but {len(names)} GPUs are visible. Lower it.")
    return names[:count]


def _cpus(count: int) -> list[str]:
    """Splits the CPU into virtual devices, so that a command written for several GPUs runs as it is."""
    cpu = tf.config.list_physical_devices("CPU")[0]
    if count > len(tf.config.get_logical_device_configuration(cpu) or [cpu]):
        try:
            tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * count)
        except RuntimeError:
            raise InputError(f"TensorFlow has already started with fewer than {count} CPU devices.") from None
    return [f"/cpu:{index}" for index in range(count)]
