"""A classifier in a SavedModel, and in ONNX."""

from typing import Any

from xlnet.arrays import Tensors
from xlnet.lazy_tensorflow import tf
from xlnet.tasks.classification.task import ClassificationTask
from xlnet.tasks.signatures import Serve, TextSignature, pair_signatures


def serve(task: ClassificationTask, inputs: Tensors) -> Tensors:
    logits, labels = task.model(inputs), task.labels
    if labels.problem == "regression":
        return {"logits": logits}
    if labels.problem == "multi_label":
        return {"logits": logits, "probabilities": tf.sigmoid(logits)}
    label = tf.gather(tf.constant(labels.names), tf.argmax(logits, axis=1))
    return {"logits": logits, "probabilities": tf.nn.softmax(logits), "label": label}


def text_signatures(task: ClassificationTask, tokenizer: Any, from_ids: Serve) -> dict[str, TextSignature]:
    long_text, limit = str(task.long_text), task.max_text_length
    return pair_signatures(
        tokenizer, from_ids, task.max_seq_length, is_pair=bool(task.is_pair), long_text=long_text, limit=limit
    )


def onnx_outputs(task: ClassificationTask, heads: Any) -> Any:
    return heads.sequence_logits(task.head, task.summary_type, task.segment_len)
