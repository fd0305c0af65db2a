"""The settings by which targets and factorization orders are drawn."""

import dataclasses

from xlnet.errors import InputError
from xlnet.settings import Settings, setting

SPAN_UNITS = ("piece", "word", "none")  # with none, every target is drawn on its own


@dataclasses.dataclass(frozen=True)
class SamplerConfig(Settings):
    """How to draw targets and orders. The first `reuse_len` tokens and the rest are two independent parts."""

    reuse_len: int = setting(dataclasses.MISSING, "The length of the first part; 0 means one part.", 0)
    num_predict: int = setting(
        dataclasses.MISSING, "Targets per example. Default: seq_len * mask_beta / mask_alpha.", 1
    )
    perm_size: int = setting(
        dataclasses.MISSING, "Positions that are permuted together. Default: the shorter part.", 1
    )
    # The maximum keeps the span arithmetic within int32.
    mask_alpha: int = setting(
        6, "A span of n targets lies in n * mask_alpha / mask_beta positions.", 1, 10**6
    )
    mask_beta: int = setting(1, "See `mask_alpha`.", 1)
    span_unit: str = setting(
        "piece", "What the length of a span of targets counts; none draws no spans.", choices=SPAN_UNITS
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mask_alpha < self.mask_beta:
            raise InputError(
                f"`mask_alpha={self.mask_alpha}` must be at least `mask_beta={self.mask_beta}`, since about "
                "mask_beta of every mask_alpha tokens become targets."
            )

    def check_fits(self, seq_len: int) -> None:
        if self.reuse_len >= seq_len:
            raise InputError(f"`reuse_len={self.reuse_len}` must be less than `seq_len={seq_len}`.")
        if self.num_predict > seq_len:
            raise InputError(f"`num_predict={self.num_predict}` may not exceed `seq_len={seq_len}`.")
        limit = shorter_part(seq_len, self.reuse_len)
        if self.perm_size > limit:
            raise InputError(
                f"`perm_size={self.perm_size}` must be at most {limit}, the length of the shorter part with "
                f"`seq_len={seq_len}` and `reuse_len={self.reuse_len}`."
            )


def usual_num_predict(seq_len: int, mask_alpha: int, mask_beta: int) -> int:
    """Returns seq_len / K, for the paper's K = mask_alpha / mask_beta."""
    return max(1, seq_len * mask_beta // max(1, mask_alpha))


def shorter_part(seq_len: int, reuse_len: int) -> int:
    """Returns the length of a sequence's shorter part: the largest `perm_size`, and its default."""
    return min(reuse_len or seq_len, seq_len - reuse_len)
