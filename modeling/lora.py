"""Low-rank adaptation (Hu et al. 2022): a frozen matrix W acts as W + (alpha / rank) A B."""

import math
from collections.abc import Iterable

import keras
from keras import ops

from xlnet.modeling import Tensor, kernels
from xlnet.modeling.config import XLNetOptions
from xlnet.modeling.layers import new_weight


class LowRankUpdate(keras.Layer):
    """B starts at zero, so the model starts as it was. A is drawn as PEFT draws it."""

    def __init__(self, target: str, inputs: int, outputs: tuple[int, ...], options: XLNetOptions) -> None:
        super().__init__(name=f"lora_{target}")
        self.scale, rank = options.lora_scale, options.lora_rank or 0
        uniform = XLNetOptions(init="uniform", init_range=1 / math.sqrt(inputs))
        self.a = new_weight(self, "a", (inputs, rank), uniform)
        self.b = self.add_weight(shape=(rank, *outputs), initializer="zeros", name="b")
        self.built = True

    def factors(self, dtype: str) -> list[Tensor]:
        return [ops.cast(self.a, dtype), ops.cast(self.b, dtype) * self.scale]


def factors_of(updates: Iterable[LowRankUpdate], target: str, dtype: str) -> list[Tensor]:
    """Returns A and the scaled B of a matrix, or nothing if it isn't adapted."""
    return next((each.factors(dtype) for each in updates if each.name == f"lora_{target}"), [])


def adapted(product: Tensor, x: Tensor, updates: Iterable[LowRankUpdate], target: str) -> Tensor:
    """Adds x A B to the `product` x W. Merging them first would give W a gradient."""
    return kernels.plus_low_rank(product, x, *factors_of(updates, target, x.dtype))
