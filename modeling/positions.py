"""Relative positional encodings (section 2.4; Transformer-XL's section 3.3)."""

import numpy as np
from keras import ops

from xlnet.modeling import Tensor, kernels
from xlnet.modeling.config import XLNetConfig, XLNetOptions


def relative_position_embeddings(
    config: XLNetConfig, options: XLNetOptions, seq_len: int, key_len: int, seed: Tensor | None
) -> Tensor:
    """Returns R, the sinusoid embeddings of all S = K + T distances, which fall from K - 1.

    Query i and key j lie M + i - j apart, so their embedding is at index T - 1 - i + j. The whole batch shares one
    dropout mask.

    Returns:
        [1, S, D] or, with `bi_data`, the sines and the cosines apart, [2, S, D / 2]. They are in float32, because
        bfloat16 can't count past 256.
    """
    distances = ops.cast(key_len - 1 - ops.arange(key_len + seq_len, dtype="int32"), "float32")
    if config.clamp_len > 0:
        distances = ops.clip(distances, -config.clamp_len, config.clamp_len)
    frequencies = 10_000 ** -(np.arange(0, config.d_model, 2) / config.d_model)
    angles = distances[None, :, None] * frequencies.astype("float32")
    pos_emb = ops.concatenate([ops.sin(angles), ops.cos(angles)], axis=-1)
    pos_emb = kernels.dropout(pos_emb, options.dropout, seed, "distances", by_example=False)
    # Softmax ignores what all distances share. Without it, slow cosines lie near 0, where floats are finest.
    pos_emb -= np.repeat([0, 1], config.d_model // 2).astype("float32")
    return ops.concatenate(ops.split(pos_emb, 2, axis=-1)) if options.bi_data else pos_emb
