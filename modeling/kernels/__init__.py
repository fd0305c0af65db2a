"""Compiler workarounds. Each function computes the plain formula in its docstring, in less time or memory."""

# ruff: noqa: F401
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
    plus_low_rank,
    project_keys_last,
)
from xlnet.modeling.kernels.tracing import RepeatedLayer
