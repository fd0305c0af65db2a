"""The options that all of our tf.data pipelines run with."""

from __future__ import annotations

from xlnet.lazy_tensorflow import tf


def as_written(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Turns off reordering, automatic sharding, and autotuning, whose thread can delay an exit by a minute."""
    options = tf.data.Options()
    options.deterministic = True
    options.autotune.enabled = False
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return dataset.with_options(options)
