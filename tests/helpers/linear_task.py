"""A task that takes no time to trace, for tests of the Estimator itself."""

import keras
import numpy as np
import tensorflow as tf
from keras import ops

import xlnet

_X = np.random.default_rng(0).normal(size=(50, 3)).astype("float32")
DATA = {"x": _X, "y": _X @ np.float32([1, -2, 3])}


class LinearTask(xlnet.Task):
    def build(self, dtype_policy):
        self.w = keras.Variable(ops.zeros([3]))
        return {"w": self.w}

    def infer(self, batch):
        return {"logits": ops.matmul(batch["x"], self.w)}

    def loss(self, batch, seed):
        return ops.sum(ops.square(self.infer(batch)["logits"] - batch["y"])), ops.size(batch["y"])

    def metrics(self, examples, outputs):
        return {"eval_loss": float(np.mean(np.square(outputs["logits"] - examples["y"])))}


class TensorFlowLinearTask(LinearTask):
    """The same in TensorFlow's own variables and ops."""

    def build(self, dtype_policy):
        self.w = tf.Variable(tf.zeros([3]))
        return {"w": self.w}

    def infer(self, batch):
        return {"logits": tf.linalg.matvec(batch["x"], self.w)}

    def loss(self, batch, seed):
        return tf.reduce_sum(tf.square(self.infer(batch)["logits"] - batch["y"])), tf.size(batch["y"])


class NoisyTask(LinearTask):
    """Its loss also depends on the seed, and on state that each slot of the batch carries along."""

    def initial_state(self, batch_size):
        return {"last": ops.zeros([batch_size])}

    def loss(self, batch, seed):
        noise = ops.cast(ops.cast(seed, "int32") % 7, "float32") / 70
        total, size = super().loss(batch | {"y": batch["y"] + noise + batch["last"] / 100}, seed)
        return total, size, {"last": batch["y"]}


class Call(xlnet.Hook):
    """Calls `action(context)` after one step."""

    def __init__(self, step, action):
        self.step, self.action = step, action

    def after_step(self, context):
        if context.step == self.step:
            self.action(context)
