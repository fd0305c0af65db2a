"""Marks the tokens of a pair that its other text lacks, without which the student is slow to learn any task on pairs.

The teacher finds them by attending to a token's copy and reading off its position. An XLNet's values hold no
positions, and distillation doesn't find another way. So we build one: a head that sets the mark, a unit in each layer
that keeps it from fading, and a head that averages it over the pair.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from xlnet.arrays import Arrays, Tensor, Tensors
from xlnet.lazy import ops
from xlnet.symbols import SEP_ID, SYMBOLS

if TYPE_CHECKING:
    from xlnet.modeling.backbone import XLNet

_MARK = 0.35  # its length, in deviations of a hidden state
_SCORE = 25  # of a usual token with its copy
_USUALLY_MARKED = 0.75  # of a pair's tokens
_MEAN_GAIN = 6  # the mean over a pair varies less than one token's mark
_SLOPE, _THRESHOLD = 6, 1.5  # of a unit that reads the mark. It is silent on the noise of single texts.


def add_marks(backbone: XLNet, layers: int, sample: Arrays, counts: np.ndarray) -> None:
    """Rebuilds the weakest heads and units of the lowest `layers`. `counts` says how often each token occurs."""
    from xlnet.modeling.streams import AttentionContext

    inputs = {name: ops.array(sample[name]) for name in ("token_ids", "segment_ids")}
    same_text = ops.array(sample["text"][:, :, None] == sample["text"][:, None])
    context = AttentionContext(inputs, backbone.config, backbone.options, backbone.compute_dtype, None)
    groups = [dataclasses.replace(context.groups[0], attention_mask=same_text)]
    is_word, direction = sample["token_ids"] >= len(SYMBOLS), _direction(backbone.config.d_model)
    is_marked, excess = (np.asarray(each)[is_word] for each in _marked(inputs, same_text))

    def words(x: Tensor) -> np.ndarray:
        return np.asarray(ops.cast(x, "float32"))[is_word]

    x = backbone(inputs, depth=0)["hidden"]
    _add_matching_head(backbone.blocks[0].attention, words(x), backbone.embedding.numpy(), counts)
    for index, block in enumerate(backbone.blocks[:layers]):
        attention = block.attention
        if 0 < index == layers - 1:  # with no query, a head attends evenly
            reader, writer = _regression(words(x), excess), _MEAN_GAIN * _deviation(words(x)) * direction
            last = np.eye(backbone.config.d_head)[-1]
            _replace_head(attention, words(x), value=np.outer(reader, last), output=np.outer(writer, last))
        kv = attention.keys_and_values([x], context.pos_emb)
        x_hat = block.attention_norm(x + attention(x, kv, groups=groups, seed=None))
        _add_keeping_unit(block, x_hat, words, is_marked)
        x = block.output_norm(x_hat + block.feed_forward(x_hat, seed=None))


def marks(inputs: Tensors, same_text: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Returns what is added to the teacher's hidden states [B, T, D], and what besides in its last layer."""
    is_marked, excess = _marked(inputs, same_text)
    weights = ops.cast(same_text, "float32")
    mean = ops.sum(weights * excess[:, None], axis=-1) / ops.sum(weights, axis=-1)
    return is_marked[..., None] * _direction(width), _MEAN_GAIN * mean[..., None] * _direction(width)


def _marked(inputs: Tensors, same_text: Tensor) -> tuple[Tensor, Tensor]:
    """Returns 1 for each token [B, T] that is marked, and that less what is usual for a pair."""
    token_ids, segment_ids = inputs["token_ids"], inputs["segment_ids"]
    is_word = token_ids >= len(SYMBOLS)
    is_other = same_text & is_word[:, None] & (segment_ids[:, :, None] != segment_ids[:, None])
    in_pair = is_word & ops.any(is_other, axis=-1)
    has_copy = ops.any(is_other & (token_ids[:, :, None] == token_ids[:, None]), axis=-1)
    is_marked = ops.cast(in_pair & ~has_copy, "float32")
    return is_marked, is_marked - _USUALLY_MARKED * ops.cast(in_pair, "float32")


def _add_matching_head(attention: Any, x: np.ndarray, embedding: np.ndarray, counts: np.ndarray) -> None:
    """A token attends to its copy in the other text, or else to the <sep> there, which alone has a value."""
    weights, size = np.sqrt(counts) + 0.03, attention.w_query.shape[-1]
    weights /= weights.sum()
    mean, covariance = weights @ embedding, np.cov(embedding.T, aweights=weights)
    variances, axes = np.linalg.eigh(covariance)
    whitening = axes / np.sqrt(variances + 0.05 * variances.mean())

    # All but one of the head's dimensions hash the token. The hash of <sep>, and the mean one, are zero.
    drawn = np.random.default_rng(0).normal(size=(len(mean), size - 1))
    spanned = np.column_stack([embedding[SEP_ID] @ whitening, mean @ whitening, drawn])
    hashing = whitening @ np.linalg.qr(spanned)[0][:, 2:]
    hashing /= np.sqrt(weights @ np.square(embedding @ hashing).sum(axis=1))
    moments = covariance + np.outer(mean, mean) + 1e-6 * variances.mean() * np.eye(len(mean))
    is_sep = np.linalg.solve(moments, embedding[SEP_ID])
    is_sep /= is_sep @ embedding[SEP_ID]

    root, last = np.sqrt(_SCORE * size**0.5), np.eye(size)[-1]
    _replace_head(
        attention,
        x,
        query=root * np.column_stack([hashing, 0 * is_sep]),
        key=root * np.column_stack([hashing, is_sep]),
        value=np.outer(is_sep, last),
        output=np.outer(_direction(len(mean)) * np.sqrt(variances.sum()), last),
        content=root * last / 2,  # so <sep> scores half of what a copy does
        segment=root * last,
        embedding=np.outer([0, 1.5 * root], last),  # and in the other text, more than the token itself
    )


def _replace_head(attention: Any, x: np.ndarray, **weights: np.ndarray) -> None:
    """Gives the head that does least to `x` these weights, by their names, and zeros for the others."""
    values = np.einsum("td,dnh->nth", x, attention.w_value.numpy(), optimize=True)
    head = np.argmin(np.linalg.norm(values @ attention.w_output.numpy().transpose(1, 2, 0), axis=(1, 2)))
    for variable in attention.weights:
        _assign(variable, np.s_[..., head, :], weights.get(variable.name, 0))


def _add_keeping_unit(
    block: Any, x_hat: Tensor, words: Callable[[Tensor], np.ndarray], is_marked: np.ndarray
) -> None:
    """Has the feed-forward layer's weakest unit read the mark, and add what the block's output would lack of it."""
    layer, mean, direction = block.feed_forward, words(x_hat).mean(axis=0), _direction(x_hat.shape[-1])
    reader = _regression(words(x_hat) - mean, is_marked)
    activated = words(layer.activation(layer.expand(x_hat)))
    unit = np.argmin(
        np.linalg.norm(activated, axis=0) * np.linalg.norm(layer.contract.kernel.numpy(), axis=1)
    )
    summed = x_hat + layer(x_hat, seed=None)
    output, read = words(block.output_norm(summed)), (words(x_hat) - mean) @ reader
    kept = read @ output @ direction / (direction @ direction) / max(read @ read, 1e-6)
    gamma = np.maximum(block.output_norm.gamma.numpy(), np.median(block.output_norm.gamma.numpy()) / 2)
    lacking = (_deviation(output) - kept) * direction / gamma * words(summed).std(axis=1).mean()
    _assign(layer.expand.kernel, np.s_[:, unit], _SLOPE * reader)
    _assign(layer.expand.bias, unit, _SLOPE * (is_marked.mean() - mean @ reader) - _THRESHOLD)
    _assign(layer.contract.kernel, unit, lacking / (_SLOPE - _THRESHOLD))


def _regression(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.linalg.solve(x.T @ x + 0.02 * len(x) * x.var(axis=0).mean() * np.eye(x.shape[1]), x.T @ y)


def _deviation(x: np.ndarray) -> float:
    return float(np.sqrt(x.var(axis=0).sum()))


def _assign(variable: Any, index: Any, value: Any) -> None:
    array = np.array(variable.numpy())
    array[index] = value
    variable.assign(array)


def _direction(width: int) -> np.ndarray:
    return np.random.default_rng(0).choice([-1, 1], width).astype("float32") * np.float32(_MARK / width**0.5)
