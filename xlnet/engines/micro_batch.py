"""Which part of the global batch a loss is being computed on. Dropout asks, so that no split changes its masks."""

from typing import NamedTuple

from xlnet.arrays import Tensor
from xlnet.scopes import Scoped

MICRO_BATCH = Scoped()


class MicroBatch(NamedTuple):
    """From the example `first` on, it has `together` neighbours out of every `stride` examples, and `size` in all."""

    first: Tensor
    size: int
    together: int
    stride: int
    seed_offset: Tensor  # its seed less the step's
    recompute: bool  # for a model whose options leave that open
