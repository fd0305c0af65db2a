"""Draws each sequence's targets and factorization order (XLNet sections 2.3 and 3.1).

Written in plain batched ops, so the same code writes records and runs inside `tf.data` on any host.
Shapes: B batch, T tokens, R reuse_len, P targets, V vocabulary.
"""

import math
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from xlnet.data_utils.pretraining.sampler_config import SamplerConfig, shorter_part, usual_num_predict
from xlnet.errors import InputError
from xlnet.symbols import CLS_ID, PAD_ID, SEP_ID

if TYPE_CHECKING:
    from xlnet.data_utils.tokenizer import Tokenizer

TensorLike: TypeAlias = tf.Tensor | ArrayLike

MAX_SPAN = 5
_SPAN_WEIGHTS = 1 / np.arange(1, MAX_SPAN + 1)
_SPAN_THRESHOLDS = (np.cumsum(_SPAN_WEIGHTS) / _SPAN_WEIGHTS.sum())[:-1].tolist()

# Each use of an example's seed has its own random stream.
_SPAN_LENGTHS, _GAPS, _SINGLES, _ORDER = range(4)


@tf.autograph.experimental.do_not_convert
def sample_permutation(
    token_ids: TensorLike,
    tokenizer: "Tokenizer",
    *,
    seed: TensorLike,
    num_predict: int | None = None,
    reuse_len: int = 0,
    perm_size: int | None = None,
    mask_alpha: int = 6,
    mask_beta: int = 1,
    span_unit: str = "piece",
) -> dict[str, tf.Tensor]:
    """Draws targets and a factorization order for token ids, eagerly or inside `tf.data`.

        dataset.enumerate().map(lambda n, ids: xlnet.sample_permutation(ids, tokenizer, seed=n))

    Args:
        token_ids: Integers [T] or [B, T], with a static T.
        tokenizer: The ids' vocabulary, which says where words start.
        seed: An integer or a pair of them. The draw follows from it and the ids, so a fixed seed still
            treats each text differently, but the same way on every pass.
        num_predict: Targets per example; by default T * mask_beta // mask_alpha. <sep>, <cls> and <pad> are
            never targets, so an example may have fewer.
        reuse_len: The first `reuse_len` tokens and the rest are two parts, each with its own order.
        perm_size: How many positions are permuted together; by default the shorter part's length.
        mask_alpha: A span of n targets lies in n * mask_alpha / mask_beta positions.
        mask_beta: See `mask_alpha`.
        span_unit: Whether a span's length counts tokens ("piece") or words ("word"). "none" draws each
            target on its own.

    Returns:
        `token_ids`, `order` (each position's rank within its part) and `targets` (ascending positions,
        padded with -1), all int32. `xlnet.expand_example` turns them into masks.
    """
    ids = tf.convert_to_tensor(token_ids)
    if ids.shape.rank not in (1, 2) or not ids.shape[-1] or not ids.dtype.is_integer:
        raise InputError(
            f"token_ids are {ids.dtype.name} of shape {ids.shape}; give integers of shape [T] or [B, T] "
            "with a fixed T. Pad them with <pad>, and state T with tf.ensure_shape."
        )
    ids, length = tf.cast(ids, tf.int32), ids.shape[-1]
    if num_predict is None:
        num_predict = usual_num_predict(length, mask_alpha, mask_beta)
    if perm_size is None:
        perm_size = max(1, shorter_part(length, reuse_len))
    config = SamplerConfig(reuse_len, num_predict, perm_size, mask_alpha, mask_beta, span_unit)

    batch = tf.reshape(ids, [-1, length])
    batch_indices = tf.range(tf.shape(batch, tf.int64)[0])
    own = _fingerprints(batch) + batch_indices
    given = _fingerprints(tf.reshape(tf.cast(seed, tf.int64), [1, -1]))
    seeds = tf.stack([tf.broadcast_to(given, tf.shape(own)), own], axis=1)
    is_reversed = tf.zeros_like(own, tf.bool)
    targets, order = sample_targets_and_order(batch, tokenizer.word_starts, config, seeds, is_reversed)
    if ids.shape.rank == 1:
        targets, order = targets[0], order[0]
    return {
        "token_ids": ids,
        "order": tf.ensure_shape(order, ids.shape),
        "targets": tf.ensure_shape(targets, [*ids.shape[:-1], num_predict]),
    }


@tf.autograph.experimental.do_not_convert
def sample_targets_and_order(
    token_ids: TensorLike,
    word_starts: TensorLike,
    config: SamplerConfig,
    seeds: TensorLike,
    is_reversed: TensorLike,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns targets [B, P], ascending positions padded with -1, and order [B, T].

    token_ids is int32 [B, T], word_starts bool [V], seeds int64 [B, 2] and is_reversed bool [B].
    An example's draws follow from its own seed alone, whatever else is in the batch.
    """
    ids = tf.convert_to_tensor(token_ids)
    length, reuse_len = ids.shape[1], config.reuse_len
    order = sample_order(length, config, seeds)
    starts_word = tf.gather(word_starts, ids)

    def flip_reversed(values: tf.Tensor) -> tf.Tensor:
        return tf.where(tf.convert_to_tensor(is_reversed)[:, None], tf.reverse(values, [1]), values)

    # The parts share the targets by length, which is the release's split when they are halves.
    reused_goal = math.ceil(config.num_predict * reuse_len / length)
    goals = {0: reused_goal, reuse_len: config.num_predict - reused_goal}
    chosen = []
    for start, stop in _parts(length, reuse_len):
        keys = _random_keys(seeds, start)
        spans = _sample_spans(flip_reversed(starts_word[:, start:stop]), goals[start], config, keys)
        chosen.append(flip_reversed(_add_single_targets(spans, goals[start], keys)))
    return target_positions(tf.concat(chosen, axis=1), ids, config.num_predict), order


def sample_order(length: int, config: SamplerConfig, seeds: TensorLike) -> tf.Tensor:
    """Returns each position's rank within its part, [B, T]. A part's blocks share one permutation."""
    config.check_fits(length)
    size = config.perm_size
    ranks = []
    for start, stop in _parts(length, config.reuse_len):
        _, permutation = tf.math.top_k(_uniform(_random_keys(seeds, start), _ORDER, size), size)
        whole_blocks, left_over = divmod(stop - start, size)
        offsets = np.arange(whole_blocks * size, dtype=np.int32) // size * size
        ranks.append(tf.tile(permutation, [1, whole_blocks]) + offsets)
        if left_over:
            ranks.append(tf.argsort(tf.argsort(permutation[:, :left_over])) + whole_blocks * size)
    return tf.concat(ranks, axis=1)


def target_positions(chosen: tf.Tensor, token_ids: tf.Tensor, num_predict: int) -> tf.Tensor:
    """Turns chosen [B, T] into positions [B, P], padded with -1. <sep>, <cls> and <pad> drop out."""
    for symbol in (SEP_ID, CLS_ID, PAD_ID):
        chosen &= tf.not_equal(token_ids, symbol)
    targets_so_far = tf.cumsum(tf.cast(chosen, tf.int32), axis=1)
    target_indices = tf.broadcast_to(tf.range(num_predict), [tf.shape(chosen)[0], num_predict])
    positions = tf.searchsorted(targets_so_far, target_indices, side="right")
    positions = tf.where(positions < token_ids.shape[1], positions, -1)
    return tf.ensure_shape(positions, [token_ids.shape[0], num_predict])


def _parts(length: int, reuse_len: int) -> list[tuple[int, int]]:
    return [(0, reuse_len), (reuse_len, length)] if reuse_len else [(0, length)]


def _sample_spans(starts_word: tf.Tensor, goal: int, config: SamplerConfig, keys: tf.Tensor) -> tf.Tensor:
    """Marks up to `goal` positions in each example, adding one span to all examples at each step."""
    if not goal or config.span_unit == "none":
        return tf.zeros_like(starts_word)
    length = starts_word.shape[1]
    batch_indices = tf.range(tf.shape(starts_word)[0])
    words_before = tf.cumsum(tf.pad(tf.cast(starts_word, tf.int32), [[0, 0], [1, 0]]), axis=1)
    words_through = words_before[:, 1:]
    span_lengths = 1 + tf.raw_ops.Bucketize(
        input=_uniform(keys, _SPAN_LENGTHS, goal), boundaries=_SPAN_THRESHOLDS
    )
    gap_fractions = _uniform(keys, _GAPS, goal)

    def start_of(word: tf.Tensor) -> tf.Tensor:
        return tf.searchsorted(words_through, word[:, None], side="right")[:, 0]

    def is_unfinished(step: tf.Tensor, cursor: tf.Tensor, needed: tf.Tensor, edges: tf.Tensor) -> tf.Tensor:
        return tf.reduce_any((cursor < length) & (needed > 0))

    def add_span(step: tf.Tensor, cursor: tf.Tensor, needed: tf.Tensor, edges: tf.Tensor) -> tuple[Any, ...]:
        n = tf.minimum(span_lengths[:, step], needed)
        context = n * config.mask_alpha // config.mask_beta
        gap = tf.cast(gap_fractions[:, step] * tf.cast(context, tf.float32), tf.int32)
        word = tf.gather_nd(words_before, tf.stack([batch_indices, tf.minimum(cursor + gap, length)], axis=1))
        begin = start_of(word)
        end = begin + n if config.span_unit == "piece" else tf.minimum(start_of(word + n), begin + needed)
        # As in the release, a span that reaches the last position ends the loop and isn't taken.
        stop = tf.where(end < length, end, begin)
        indices = tf.stack([tf.tile(batch_indices, [2]), tf.concat([begin, stop], axis=0)], axis=1)
        edges = tf.tensor_scatter_nd_add(edges, indices, tf.repeat([1, -1], tf.size(batch_indices)))
        return step + 1, end + context - gap, needed - (stop - begin), edges

    state = (
        tf.constant(0),
        tf.zeros_like(batch_indices),
        tf.zeros_like(batch_indices) + goal,
        tf.zeros_like(words_before),
    )
    shapes = tuple(tf.TensorShape([None] * tensor.shape.rank) for tensor in state)
    *_, edges = tf.while_loop(is_unfinished, add_span, state, shape_invariants=shapes)
    return tf.ensure_shape(tf.cumsum(edges, axis=1)[:, :length] > 0, starts_word.shape)


def _add_single_targets(chosen: tf.Tensor, goal: int, keys: tf.Tensor) -> tf.Tensor:
    """Adds single random positions to the examples that have fewer than `goal`."""
    missing = goal - tf.reduce_sum(tf.cast(chosen, tf.int32), axis=1)
    priorities = tf.where(chosen, -1.0, _uniform(keys, _SINGLES, chosen.shape[1]))
    _, best = tf.math.top_k(priorities, tf.maximum(1, tf.reduce_max(missing)))
    taken = tf.where(tf.sequence_mask(missing, tf.shape(best)[1]))
    indices = tf.stack([taken[:, 0], tf.cast(tf.gather_nd(best, taken), tf.int64)], axis=1)
    return tf.tensor_scatter_nd_update(chosen, indices, tf.ones_like(indices[:, 0], tf.bool))


def _fingerprints(values: tf.Tensor) -> tf.Tensor:
    return tf.bitcast(tf.fingerprint(values), tf.int64)


def _random_keys(seeds: TensorLike, part: int) -> tf.Tensor:
    bits = tf.bitcast(tf.cast(seeds, tf.int64), tf.uint64)
    return _mix(_mix(_mix(bits[:, 0]) + bits[:, 1]) + np.uint64(part))


def _uniform(keys: tf.Tensor, stream: int, count: int) -> tf.Tensor:
    """Returns [B, count] in [0, 1), by SplitMix64: TensorFlow's generators take only one seed per call."""
    counters = np.arange(1, count + 1, dtype=np.uint64) + np.uint64(stream << 32)
    bits = _mix(keys[:, None] + counters * np.uint64(0x9E3779B97F4A7C15))
    return tf.cast(tf.cast(_shifted(bits, 40), tf.int32), tf.float32) * 2.0**-24


def _mix(bits: tf.Tensor) -> tf.Tensor:
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = tf.bitwise.bitwise_xor(bits, _shifted(bits, shift)) * np.uint64(factor)
    return tf.bitwise.bitwise_xor(bits, _shifted(bits, 31))


def _shifted(bits: tf.Tensor, shift: int) -> tf.Tensor:
    return tf.bitwise.right_shift(bits, np.uint64(shift))
