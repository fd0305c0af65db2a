"""The TensorFlow engine: a `tf.distribute` strategy, gradient tapes and `tf.function`."""
