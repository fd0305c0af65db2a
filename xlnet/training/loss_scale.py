"""Dynamic loss scaling, which keeps float16 gradients from rounding to zero."""

from xlnet.arrays import Tensor
from xlnet.engines.base import Engine
from xlnet.lazy import ops

INITIAL_SCALE = 2.0**10
SMALLEST_SCALE = 2.0**-10  # losses are sums over a batch, so the right scale may be below 1
STEPS_BEFORE_GROWTH = 2_000


class LossScale:
    """Halves after an overflow, whose step is skipped, and doubles after many steps without one."""

    def __init__(self, engine: Engine) -> None:
        self.scale = engine.variable((), INITIAL_SCALE)
        self.good_steps = engine.variable(())
        self.variables = {"loss_scale/scale": self.scale, "loss_scale/good_steps": self.good_steps}

    def update(self, is_finite: Tensor) -> Tensor:
        """Returns whether the run can go on: it can't if gradients overflow even at the smallest scale."""
        good_steps = ops.where(is_finite, self.good_steps + 1, 0.0)
        grows = good_steps >= STEPS_BEFORE_GROWTH
        scale = self.scale * ops.where(is_finite, ops.where(grows, 2.0, 1.0), 0.5)
        self.scale.assign(scale)
        self.good_steps.assign(ops.where(grows, 0.0, good_steps))
        return scale >= SMALLEST_SCALE
