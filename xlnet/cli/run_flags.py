"""The flags that all four run scripts share, and the RunConfig that they describe."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from xlnet.cli.flags import Flag, Flags, flags_of, from_flags, ignored
from xlnet.errors import InputError
from xlnet.training.config import RunConfig
from xlnet.training.optimizer import OptimizerConfig

log = logging.getLogger(__name__)

TRAINING_FLAGS = (
    *flags_of(RunConfig, "model_dir"),
    Flag("train_batch_size", int, None, "Examples in a step, over all devices.", 1, essential=True),
    Flag("eval_steps", int, None, "Also evaluate during training, every so many steps.", 1),
    *flags_of(RunConfig, "iterations", "save_steps", "max_save", "seed"),
    *flags_of(RunConfig, "allow_changed_settings", "profile_steps"),
)
OPTIMIZER_FLAGS = flags_of(OptimizerConfig)
DEVICE_FLAGS = (
    *flags_of(
        RunConfig, "backend", "use_tpu", "tpu", "tpu_zone", "gcp_project", "master", "num_core_per_host"
    ),
    *flags_of(RunConfig, "shard_state", "grad_accum_steps", "precision"),
    Flag("use_bfloat16", bool, False, "The same as --precision=bfloat16."),
    *flags_of(RunConfig, "tf32", "jit_compile", "dry_run", "num_hosts"),
    ignored("tpu_job_name", str, "The job's name is found from the TPU."),
)


class Steps(NamedTuple):
    """What a script is to do, by --do_train, --do_eval and --do_predict or by what other flags imply."""

    train: bool
    evaluate: bool
    predict: bool = False


def run_config(flags: Flags, steps: Steps) -> RunConfig:
    """Returns the run, with its devices set up: that must come before the engine runs an op."""
    if flags.use_bfloat16 and flags.given("precision") and flags.precision != "bfloat16":
        raise InputError(f"--use_bfloat16 contradicts --precision={flags.precision}; leave one out.")
    if not flags.use_tpu and (flags.tpu or flags.master):
        log.warning("A TPU is named, but is used only with --use_tpu.")
    if flags.dry_run and not (steps.train and flags.model_dir):
        raise InputError("--dry_run plans a training run; give it --do_train and --model_dir.")
    if steps.train and not flags.model_dir:
        raise InputError("training needs --model_dir, the folder for its checkpoints and the final model.")
    optimizer(flags)  # its conflicts, before any data is read
    run = from_flags(RunConfig, flags, precision="bfloat16" if flags.use_bfloat16 else flags.precision)
    engine = run.connect()
    if engine.kind == "TPU" and engine.hosts > 1:
        for name in ("model_dir", "output_dir", "record_info_dir", "eval_record_info_dir"):
            if flags.get(name) and "://" not in str(flags[name]):
                log.warning("Every host of a pod must reach --%s, so it should lie in a bucket.", name)
    return run


def optimizer(flags: Flags) -> OptimizerConfig:
    if flags.given("warmup_steps") and flags.warmup_ratio is not None:
        raise InputError("--warmup_steps and --warmup_ratio don't go together; leave one out.")
    by_epochs = flags.num_train_epochs is not None and not flags.given("train_steps")
    return from_flags(OptimizerConfig, flags, train_steps=0 if by_epochs else flags.train_steps)


def print_metrics(metrics: Mapping[str, Any]) -> None:
    for name, value in metrics.items():
        if isinstance(value, int | float):
            print(name, f"{value:.6f}" if isinstance(value, float) else value)
