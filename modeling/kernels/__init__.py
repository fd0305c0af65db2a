"""Compiler workarounds. Each function computes the plain formula in its docstring, in less time or memory."""

from xlnet.modeling.kernels.gathers import relative_scores, take_positions
from xlnet.modeling.kernels.hashing import dropout, fold_in, random_bits
from xlnet.modeling.kernels.lookups import lookup, measuring_lookups
from xlnet.modeling.kernels.low_memory import (
    activated_linear,
    log_softmax_at,
    masked_softmax,
    standardized,
    weighted_values,
)
from xlnet.modeling.kernels.matmuls import (
    forward_only,
    fusion_barrier,
    linear,
    linear_transposed,
    matmul,
    matmul_transposed,
    project_keys_last,
)
from xlnet.modeling.kernels.tracing import SharedTrace

__all__ = [
    "SharedTrace",
    "activated_linear",
    "dropout",
    "fold_in",
    "forward_only",
    "fusion_barrier",
    "linear",
    "linear_transposed",
    "log_softmax_at",
    "lookup",
    "masked_softmax",
    "matmul",
    "matmul_transposed",
    "measuring_lookups",
    "project_keys_last",
    "random_bits",
    "relative_scores",
    "standardized",
    "take_positions",
    "weighted_values",
]
