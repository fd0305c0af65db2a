"""Hooks for `Estimator.train`: code that runs between training steps."""

from xlnet.training.hooks import Evaluate, HookContext

__all__ = ["Evaluate", "HookContext"]
