"""What a process settles about NVIDIA GPUs before TensorFlow first uses one."""

import contextlib
import os

from xlnet.lazy_tensorflow import tf


def grow_memory() -> None:
    """TensorFlow would otherwise take all of each card's memory at once. The user's own choice stands."""
    gpus = tf.config.list_physical_devices("GPU")
    is_chosen = "TF_FORCE_GPU_ALLOW_GROWTH" in os.environ or any(
        tf.config.get_logical_device_configuration(gpu)
        or tf.config.experimental.get_memory_growth(gpu) is not None
        for gpu in gpus
    )
    if not is_chosen:
        with contextlib.suppress(RuntimeError):  # the program has already started TensorFlow
            for gpu in gpus:
                tf.config.experimental.set_memory_growth(gpu, True)
