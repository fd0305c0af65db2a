"""The flags that say which model a command works on."""

from xlnet.cli.flags import Flags, flags_of, from_flags
from xlnet.modeling.config import XLNetConfig, XLNetOptions
from xlnet.tasks.finetuning_config import FineTuningConfig
from xlnet.tasks.setup import ModelOverrides

OVERRIDE_FLAGS = (
    *flags_of(
        ModelOverrides, "model_config_path", "spiece_model_file", "uncased", "keep_accents", "parse_symbols"
    ),
    *flags_of(XLNetConfig, "clamp_len"),
)
OPTION_FLAGS = flags_of(
    XLNetOptions, "dropout", "dropatt", "activation_dropout", "recompute", "init", "init_std", "init_range"
)
MODEL_FLAGS = (*flags_of(FineTuningConfig, "init_checkpoint"), *OVERRIDE_FLAGS, *OPTION_FLAGS)


def overrides(flags: Flags) -> ModelOverrides:
    return from_flags(ModelOverrides, flags, clamp_len=flags.given("clamp_len").get("clamp_len"))
