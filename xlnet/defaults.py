"""The rules for settings that are left out. docs/results.md compares them with values that were set by hand."""

import math
from collections.abc import Mapping
from typing import Any

from xlnet.modeling.config import XLNetConfig

EPOCHS, FEWEST_STEPS = 3, 400
LORA_RATE_FACTOR = 10
BATCH_SIZES = (32, 16, 8)
SHORTEST_LENGTH, LONGEST_LENGTH = 128, 512
TOKENS_TO_SCORE = 16_384  # in a batch of evaluation or prediction, on all devices

FAST_RECIPE = {
    "optimizer": "muon",
    "learning_rate": 0.02,  # that of recipes/pretraining/fast.flags, for twice its batch
    "warmup_ratio": 0.04,
    "weight_decay": 0.01,
    "adam_epsilon": 1e-6,
    "init_embeddings": True,
    "train_batch_size": 32,  # the records have half the targets that recipes/pretraining/fast.flags draws
}
PAPER_RECIPE = {  # Table 7
    "learning_rate": 4e-4,
    "warmup_ratio": 0.08,
    "min_lr_ratio": 0.0,
    "weight_decay": 0.01,
    "adam_epsilon": 1e-6,
    "dropout": 0.1,
    "dropatt": 0.1,
    "activation_dropout": 0.0,
}
FEWEST_PRETRAINING_STEPS = 1000


def trained_model_rate(config: XLNetConfig, settings: Mapping[str, Any]) -> float:
    """Returns a rate for a model that is trained further: from 1e-3 for 3 layers of 128 to 2e-5 for Base."""
    rate = 1e-3 * (3 * 128 / (config.n_layer * config.d_model)) ** 1.2
    factor = (
        LORA_RATE_FACTOR if any(value for name, value in settings.items() if name.startswith("lora_")) else 1
    )
    return float(f"{min(factor * max(rate, 2e-5), 2e-3):.0e}")


def batch_size(examples: int, replicas: int) -> int:
    """Returns the largest usual size that leaves a few epochs enough steps, rounded up to fit the devices."""
    size = next((size for size in BATCH_SIZES if EPOCHS * examples / size >= FEWEST_STEPS), BATCH_SIZES[-1])
    return -(-size // replicas) * replicas


def duration(steps_per_epoch: float, factor: int) -> dict[str, int]:
    if factor * EPOCHS * steps_per_epoch < FEWEST_STEPS:
        return {"train_steps": FEWEST_STEPS}
    return {"num_train_epochs": factor * EPOCHS}


def sequence_length(longest: int) -> int:
    return min(max(64 * math.ceil(longest / 64), SHORTEST_LENGTH), LONGEST_LENGTH)


def architecture(stated: dict[str, Any], corpus_tokens: int) -> dict[str, Any]:
    """Returns the sizes that go with the stated ones. Without any width, a larger corpus gets a wider model."""
    if {"n_layer", "d_model", "n_head", "d_head", "d_inner"} <= stated.keys():
        return {
            "ff_activation": "relu",
            "untie_r": False,
        }  # a command from 2019 gets the model that it got then
    by_corpus = next(
        (width for width, most in ((128, 2e7), (256, 2e8), (512, 2e9)) if corpus_tokens < most), 768
    )
    width = stated.get("d_model") or stated.get("n_head", 0) * stated.get("d_head", 0) or by_corpus
    d_head = stated.get("d_head") or math.gcd(width, 64 if width >= 256 else 32)
    n_head = stated.get("n_head") or max(width // d_head, 1)
    return {
        "n_layer": 24 if width >= 1024 else max(width // 64, 2),
        "d_model": width,
        "n_head": n_head,
        "d_head": max(width // n_head, 1),
        "d_inner": 4 * width,
        "ff_activation": "gelu",
        "untie_r": True,
    }


def suits_fast_recipe(config: XLNetConfig) -> bool:
    """Returns whether the model is no larger than those for which that recipe was shown to win."""
    return config.n_layer <= 4 and config.d_model <= 256
