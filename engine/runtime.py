"""Starting TensorFlow with the cores that a process was given."""

import os

from dimflow.common.machine import usable_cores


def start_tensorflow(cores: int | None = None) -> int:
    """Size TensorFlow's thread pools, and return their size. Call this before anything imports TensorFlow.

    Left alone, TensorFlow would count all cores of a shared node, and its math libraries would obey the
    `OMP_NUM_THREADS=1` that Sisyphus sets.
    """
    threads = min(cores or usable_cores(), usable_cores())
    os.environ.update(OMP_NUM_THREADS=str(threads), MKL_NUM_THREADS=str(threads))
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    return threads
