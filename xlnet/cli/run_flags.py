"""The flags that pretraining and fine-tuning share."""

from collections.abc import Mapping
from typing import Any

from xlnet.cli.flags import flags_of
from xlnet.runs import format_metrics
from xlnet.tasks.finetuning_config import FineTuningConfig
from xlnet.training.config import RunConfig
from xlnet.training.optimizer import OptimizerConfig

TRAINING_FLAGS = (
    *flags_of(RunConfig, "model_dir"),
    *flags_of(FineTuningConfig, "train_batch_size", "eval_steps"),
    *flags_of(RunConfig, "iterations", "save_steps", "max_save", "seed"),
    *flags_of(RunConfig, "allow_changed_settings", "profile_steps"),
)
OPTIMIZER_FLAGS = flags_of(OptimizerConfig)
DEVICE_FLAGS = (
    *flags_of(
        RunConfig, "backend", "use_tpu", "tpu", "tpu_zone", "gcp_project", "master", "num_core_per_host"
    ),
    *flags_of(RunConfig, "shard_state", "grad_accum_steps", "precision"),
    *flags_of(RunConfig, "tf32", "jit_compile", "dry_run", "num_hosts"),
    *flags_of(FineTuningConfig, "use_bfloat16", "tpu_job_name"),
)


def print_metrics(metrics: Mapping[str, Any]) -> None:
    print(format_metrics(metrics))
