"""What the tests skip of TensorFlow's work to start and stop, which costs far more than a tiny model's steps.

XLNET_SHORTCUTS=0 traces everything as users do.
"""

import contextlib
import multiprocessing
import os

ARE_ON = os.environ.get("XLNET_SHORTCUTS") != "0"


def trace_without_stacks():
    """Noting the Python stack of each op takes a third of tracing, and only adds to TensorFlow's errors."""
    import tensorflow as tf
    from tensorflow.python.util import tf_stack

    if ARE_ON:
        tf_stack.extract_stack = lambda *_, **__: None
        tf.debugging.disable_traceback_filtering()


def end_iterators_at_once():
    """TensorFlow gives each device's iterator an autotuning thread, and may wait out its sleep when the data ends."""
    from tensorflow.python.data.ops import multi_device_iterator_ops as iterators

    from xlnet.data_utils.io.dataset_options import as_written

    if ARE_ON:
        create = iterators._create_device_dataset
        iterators._create_device_dataset = lambda *arguments: as_written(create(*arguments))


@contextlib.contextmanager
def eagerly():
    """For a few steps whose graph isn't the point. Their results may differ from a graph's in the last bit."""
    import tensorflow as tf

    tf.config.run_functions_eagerly(ARE_ON)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(False)


def preloaded_processes():
    """A multiprocessing context whose processes start with TensorFlow imported, but with no op run yet."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["keras"])
    return context
