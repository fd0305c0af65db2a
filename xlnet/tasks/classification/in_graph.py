"""A classifier's outputs in a SavedModel."""

import tensorflow as tf

from xlnet.arrays import Tensors
from xlnet.tasks.classification.labels import Labels


def served_outputs(logits: tf.Tensor, labels: Labels) -> Tensors:
    if labels.problem == "regression":
        return {"logits": logits}
    if labels.problem == "multi_label":
        return {"logits": logits, "probabilities": tf.sigmoid(logits)}
    label = tf.gather(tf.constant(labels.names), tf.argmax(logits, axis=1))
    return {"logits": logits, "probabilities": tf.nn.softmax(logits), "label": label}
