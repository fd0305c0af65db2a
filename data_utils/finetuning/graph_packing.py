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
    room = max_length - 2 - has_b
    a = tf.minimum(a, tf.maximum(room - b, (room + 1) // 2))
    cls_at = a + 1 + tf.minimum(b, room - a) + has_b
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
