"""How a run is carried out, whatever its task."""

import copy
import dataclasses
import functools
import os
from collections.abc import Mapping
from typing import Any, Self

from xlnet import engines
from xlnet.engines.base import Engine
from xlnet.engines.config import DeviceConfig
from xlnet.errors import InputError
from xlnet.settings import MAX_INT32, setting

DTYPE_POLICIES = {"float32": "float32", "bfloat16": "mixed_bfloat16", "float16": "mixed_float16"}
STEPS_A_CALL = 1000


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunConfig(DeviceConfig):
    """Where a run keeps its files, on which devices it takes place, and how often it reports and saves.

    Each field but these two is the flag of the same name, which `--helpfull` describes.

    Attributes:
        strategy: A `tf.distribute` strategy of your own, on TensorFlow. Without one, the run takes the TPU that
            `use_tpu` asks for, the cluster in TF_CONFIG, all GPUs of this machine, or else its CPU.
        chosen: What a script chose for the settings that were left out. Checkpoints hold it.
    """

    model_dir: str | None = setting(
        None, "Checkpoints and the model go here. A rerun resumes.", essential=True
    )
    overwrite_model_dir: bool = setting(
        False, "Start afresh, and delete what an earlier run wrote into `model_dir`.", essential=True
    )
    iterations: int | None = setting(
        None,
        "Steps between reports, and in one call of a TPU. Default: 100 reports a run, and 1000 a call.",
        1,
    )
    save_steps: int | None = setting(
        None, "Steps between checkpoints. Default: every ten minutes, keeping two.", 0
    )
    max_save: int = setting(0, "How many of the newest checkpoints to keep; 0 keeps all.", 0)
    seed: int = setting(0, "Decides the initial weights, the order of the data and dropout.", 0, MAX_INT32)
    grad_accum_steps: int | None = setting(
        None, "Cut each device's batch into this many micro-batches. Default: the fewest that fit.", 1
    )
    max_memory: float | None = setting(
        None,
        "The GB that a device, or on a CPU the process, may use. Default: what is free.",
        0,
        essential=True,
    )
    precision: str = setting(
        "float32", "The type of activations; weights stay float32.", choices=[*DTYPE_POLICIES]
    )
    allow_changed_settings: bool = setting(False, "Resume although the run began with other settings.")
    profile_steps: tuple[int, ...] = setting(
        (), "Write a TensorBoard profile of steps FIRST,LAST, or of N early ones."
    )
    chosen: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.profile_steps) > 2 or min(self.profile_steps, default=0) < 0:
            stated = ",".join(map(str, self.profile_steps))
            raise InputError(f"`profile_steps={stated}` must be a count, or two steps such as 10,12.")
        if self.model_dir:
            object.__setattr__(self, "model_dir", os.path.expanduser(self.model_dir))

    def connect(self) -> Engine:
        """Sets the devices up, once, and returns their engine. An Estimator calls this itself.

        Several workers and virtual CPUs can't be set up once the engine has run an op, so call it first for those.
        """
        return self._engine

    def on_same_devices(self, **changes: Any) -> Self:
        """Returns a copy with other settings. `dataclasses.replace` would set the devices up again."""
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    @functools.cached_property
    def _engine(self) -> Engine:
        return engines.connect(self)
