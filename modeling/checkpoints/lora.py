"""LoRA's factors in stored models: merged into the weights, and kept beside them for PEFT."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from xlnet.arrays import Arrays

FACTORS_FILE = "lora.safetensors"
FACTOR = re.compile(r"backbone/layer_(\d+)/(\w+)/lora_(\w+)/([ab])")


class Lora(msgspec.Struct, frozen=True):
    """What a run with LoRA says of itself. Its checkpoints lack the backbone, which is the base model's."""

    alpha: float
    base: str  # the path of its weights
    fingerprint: str  # of those


def factors_in(weights: Mapping[str, Any]) -> dict[str, Any]:
    return {name: array for name, array in weights.items() if FACTOR.fullmatch(name)}


def merged(weights: Mapping[str, np.ndarray], alpha: float) -> Arrays:
    """Returns the weights of an ordinary model. A negative `alpha` takes the updates out again."""
    ordinary = {name: array for name, array in weights.items() if not FACTOR.fullmatch(name)}
    for match in filter(None, map(FACTOR.fullmatch, weights)):
        layer, part, target, factor = match.groups()
        if factor == "a":
            a, b = weights[match[0]], weights[match[0][:-1] + "b"]
            update = np.tensordot(a, b * (alpha / len(b)), 1)
            name = f"backbone/layer_{layer}/{part}/{target}" + "/kernel" * (part == "feed_forward")
            update = (update.T if target == "output" else update).reshape(ordinary[name].shape)
            ordinary[name] = ordinary[name] + update
    return ordinary
