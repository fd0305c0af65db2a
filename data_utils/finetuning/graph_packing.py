"""packing.py in TensorFlow ops, for SavedModels."""

from __future__ import annotations

from xlnet.lazy_tensorflow import tf
from xlnet.symbols import CLS_ID, PAD_ID, SEGMENT_A, SEGMENT_B, SEGMENT_CLS, SEP_ID


def pack_inputs_in_graph(
    first: tf.RaggedTensor, second: tf.RaggedTensor, max_length: int, *, is_pair: bool = False
) -> dict[str, tf.Tensor]:
    """Cuts and packs a batch, padded on the right. With an empty `second`, it is a single text, unless `is_pair`."""
    a, b = (tf.cast(texts.row_lengths(), tf.int32)[:, None] for texts in (first, second))
    has_b = tf.cast((b > 0) | is_pair, tf.int32)
    a, b = _kept(a, b, max_length - 2 - has_b)
    cls_at = a + 1 + b + has_b
    length = tf.maximum(tf.reduce_max(cls_at), 1) + 1
    at = tf.range(length)[None]
    of_first, of_second = (texts.to_tensor(shape=[-1, length]) for texts in (first, second))
    token_ids = tf.where(at < a, of_first, tf.gather(of_second, tf.maximum(at - a - 1, 0), batch_dims=1))
    token_ids = tf.where(tf.equal(at, a) | tf.equal(at, cls_at - 1), SEP_ID, token_ids)
    return {
        "token_ids": tf.where(at < cls_at, token_ids, tf.where(at > cls_at, PAD_ID, CLS_ID)),
        "segment_ids": tf.where(at <= a, SEGMENT_A, tf.where(at < cls_at, SEGMENT_B, SEGMENT_CLS)),
        "padding_mask": at <= cls_at,
    }


def pack_long_text_in_graph(
    first: tf.RaggedTensor, second: tf.RaggedTensor, length: int, long_text: str, limit: int
) -> dict[str, tf.Tensor]:
    """Packs a batch as `pack_long_text` does each of its texts or pairs."""
    a, b = first.row_lengths(), second.row_lengths()
    kept_a, kept_b = _kept(a, b, length - 2 - tf.cast(b > 0, a.dtype))
    if long_text != "memory":
        return pack_inputs_in_graph(_ends(first, kept_a, long_text), _ends(second, kept_b, long_text), length)
    size, total = tf.where(b > a, kept_b, kept_a), tf.maximum(a, b)
    total = tf.where(kept_a + kept_b < a + b, tf.minimum(total, limit), total)
    starts = tf.ragged.range(
        tf.zeros_like(total), tf.maximum(total, 1), tf.maximum(size, 1)
    )  # [B, (segments)]
    rows = starts.value_rowids()
    stops = tf.minimum(starts.values + tf.gather(size, rows), tf.gather(total, rows))

    def segments(texts: tf.RaggedTensor, is_longer: tf.Tensor, kept: tf.Tensor) -> tf.RaggedTensor:
        is_longer, kept, offsets = (tf.gather(each, rows) for each in (is_longer, kept, texts.row_starts()))
        ends = tf.where(is_longer, starts.values, 0), tf.where(is_longer, stops, kept)
        return tf.gather(texts.values, tf.ragged.range(offsets + ends[0], offsets + ends[1]))

    inputs = pack_inputs_in_graph(segments(first, a >= b, kept_a), segments(second, b > a, kept_b), length)
    padded = {name: starts.with_values(values).to_tensor() for name, values in inputs.items()}
    return {name: tf.reshape(values, [tf.size(a), -1]) for name, values in padded.items()}


def _kept(a: tf.Tensor, b: tf.Tensor, room: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the lengths that `truncate_pair` leaves."""
    a = tf.minimum(a, tf.maximum(room - b, (room + 1) // 2))
    return a, tf.minimum(b, room - a)


def _ends(texts: tf.RaggedTensor, kept: tf.Tensor, long_text: str) -> tf.RaggedTensor:
    heads = {"head": kept, "tail": 0 * kept, "head_tail": kept // 4}[long_text]
    starts, stops = texts.row_starts(), texts.row_limits()
    indices = tf.concat(
        [tf.ragged.range(starts, starts + heads), tf.ragged.range(stops - kept + heads, stops)], 1
    )
    return tf.gather(texts.values, indices)
