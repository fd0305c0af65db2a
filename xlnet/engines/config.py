"""Which engine and which devices a run asks for."""

import dataclasses
from typing import Any

from xlnet.backends import BACKENDS
from xlnet.errors import InputError
from xlnet.settings import Settings, setting

TPU_CORES_PER_HOST = 8


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeviceConfig(Settings):
    backend: str | None = setting(
        None, "The engine. Default: Keras's backend.", choices=BACKENDS, essential=True
    )
    use_tpu: bool | None = setting(None, "Run on a TPU, with JAX if only that can reach it.", essential=True)
    tpu: str | None = setting(None, "Its name, for TensorFlow. Default: $TPU_NAME, or else this TPU VM.")
    tpu_zone: str | None = setting(None, "Its zone, if not this machine's.")
    gcp_project: str | None = setting(None, "Its project, if not this machine's.")
    master: str | None = setting(None, "Its grpc:// address, in place of `tpu`.")
    num_core_per_host: int | None = setting(
        None, "GPUs to use, or TPU cores to plan for. Default: all.", 1, 1024
    )
    shard_state: bool = setting(
        False, "On JAX, give each device a part of the weights and moments, for a model that doesn't fit."
    )
    tf32: bool = setting(True, "On GPUs from Ampere on, round the inputs of float32 matmuls to TF32.")
    jit_compile: bool | None = setting(
        None, "Compile TensorFlow's steps with XLA, as JAX's always are. Default: where that is faster."
    )
    dry_run: bool = setting(
        False, "Check everything, compile the step here and print the plan.", essential=True
    )
    num_hosts: int = setting(
        1, "The hosts that `dry_run` plans for, or that JAX is to find on a TPU pod or under Slurm.", 1
    )
    strategy: Any = None  # a tf.distribute.Strategy

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.use_tpu is None and (self.tpu or self.master):
            raise InputError(
                f"the TPU {self.tpu or self.master} is named, but `use_tpu` isn't set. Set it, or pass "
                "`use_tpu=False` to run on this machine's own devices."
            )

    def planned_devices(self, kind: str, visible: int) -> dict[str, Any]:
        """Returns the kind and the numbers of the devices that a dry run plans for, given this machine's."""
        per_host = self.num_core_per_host or (TPU_CORES_PER_HOST if self.use_tpu else visible)
        kind = "TPU" if self.use_tpu else kind
        return {"kind": kind, "hosts": self.num_hosts, "replicas": self.num_hosts * per_host}
