"""The tagger in a SavedModel that takes strings, in ONNX, and in other formats' weights."""

import functools
from typing import Any

from xlnet.arrays import Tensors
from xlnet.data_utils.finetuning.graph_packing import pack_inputs_in_graph
from xlnet.lazy_tensorflow import tf
from xlnet.modeling.checkpoints.heads import StoredHead, dense_names
from xlnet.symbols import UNK_ID
from xlnet.tasks.signatures import DEFAULT, Serve, TextSignature
from xlnet.tasks.tagging.sentences import WORD_PATTERN
from xlnet.tasks.tagging.task import TaggingTask

HEAD = StoredHead(
    name="tags",
    kind=TaggingTask.kind,
    hf_class="XLNetForTokenClassification",
    hf_names=dense_names("tags", "classifier"),
    has_labels=True,
    word_pattern=WORD_PATTERN,
)


def onnx_outputs(task: TaggingTask, heads: Any) -> Any:
    logits = heads.dense(heads.backbone(heads.inputs())[0], "tags")
    return {"logits": (logits, ["batch", "tokens", len(task.labels)])}


def text_signatures(task: TaggingTask, tokenizer: Any, from_ids: Serve) -> dict[str, TextSignature]:
    serve = functools.partial(_tag, task, tokenizer, from_ids)
    return dict.fromkeys((DEFAULT, "text"), TextSignature({"text": 1}, serve, is_for_one=True))


def _tag(task: TaggingTask, tokenizer: Any, from_ids: Serve, inputs: Tensors) -> Tensors:
    """Returns one text's `words`, their `tags`, and the `probabilities` of those."""
    from xlnet.data_utils.graph_tokenizer import split

    words = split(inputs["text"][None], rf"{WORD_PATTERN}|(?s:.)", WORD_PATTERN).values
    room, stride = task.max_seq_length - 2, (task.max_seq_length - 2) // 2
    tokens = tokenizer(words)[:, :room]
    is_empty = tf.equal(tokens.row_lengths(), 0)[:, None]
    tokens = tf.concat(
        [tokens, tf.ragged.boolean_mask(tf.fill(tf.shape(is_empty), UNK_ID), is_empty)], axis=1
    )
    ids, starts = tokens.values, tokens.row_starts()
    last = tf.maximum(tf.size(ids, tf.int64) - room, 0)
    begins = tf.minimum(tf.range(0, last + stride, stride, tf.int64), last)
    windows = tf.gather(ids, tf.ragged.range(begins, tf.minimum(begins + room, tf.size(ids, tf.int64))))
    logits = from_ids(pack_inputs_in_graph(windows, windows[:, :0], task.max_seq_length))["logits"]
    own = tf.clip_by_value((starts - room // 4) // stride, 0, tf.size(begins, tf.int64) - 1)
    probabilities = tf.nn.softmax(
        tf.gather_nd(logits, tf.stack([own, starts - tf.gather(begins, own)], axis=1))
    )
    tags = tf.gather(tf.constant(task.labels), tf.argmax(probabilities, axis=1))
    return {"words": words, "tags": tags, "probabilities": tf.reduce_max(probabilities, axis=1)}
