"""The flags that several commands share: which model they work on, and how it is trained."""

from xlnet.cli.flags import Flags, flags_of, from_flags
from xlnet.modeling.config import XLNetConfig, XLNetOptions
from xlnet.tasks.finetuning_config import FineTuningConfig
from xlnet.tasks.setup import ModelOverrides
from xlnet.training.config import RunConfig
from xlnet.training.optimizer import OptimizerConfig

OVERRIDE_FLAGS = (
    *flags_of(
        ModelOverrides, "model_config_path", "spiece_model_file", "uncased", "keep_accents", "parse_symbols"
    ),
    *flags_of(XLNetConfig, "clamp_len"),
)
OPTION_FLAGS = tuple(flag for flag in flags_of(XLNetOptions) if flag.name != "mem_len")
MODEL_FLAGS = (*flags_of(FineTuningConfig, "init_checkpoint"), *OVERRIDE_FLAGS, *OPTION_FLAGS)
TRAINING_FLAGS = (
    *flags_of(RunConfig, "model_dir", "overwrite_model_dir"),
    *flags_of(FineTuningConfig, "train_batch_size", "eval_steps"),
    *flags_of(RunConfig, "iterations", "save_steps", "max_save", "seed"),
    *flags_of(RunConfig, "allow_changed_settings", "profile_steps"),
)
OPTIMIZER_FLAGS = flags_of(OptimizerConfig)
DEVICE_FLAGS = (
    *flags_of(
        RunConfig, "backend", "use_tpu", "tpu", "tpu_zone", "gcp_project", "master", "num_core_per_host"
    ),
    *flags_of(RunConfig, "shard_state", "max_memory", "grad_accum_steps", "precision"),
    *flags_of(RunConfig, "tf32", "jit_compile", "dry_run", "num_hosts"),
    *flags_of(FineTuningConfig, "use_bfloat16", "tpu_job_name"),
)


def overrides(flags: Flags) -> ModelOverrides:
    return from_flags(ModelOverrides, flags, clamp_len=flags.given("clamp_len").get("clamp_len"))
