"""Starting TensorFlow with the cores that a process was given."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from dimflow.common.machine import usable_cores


def start_tensorflow(cores: int | None = None) -> int:
    """Size TensorFlow's thread pools, and return their size. Call this before anything imports TensorFlow.

    Left alone, TensorFlow would count all cores of a shared node, and its math libraries would obey the
    `OMP_NUM_THREADS=1` that Sisyphus sets. `TF_CPP_MIN_LOG_LEVEL=0` shows all that it says while it starts.
    """
    threads = min(cores or usable_cores(), usable_cores())
    os.environ.update(OMP_NUM_THREADS=str(threads), MKL_NUM_THREADS=str(threads))
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    with _start_up_noise_hidden():
        import tensorflow as tf

        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(threads)
        tf.config.list_physical_devices()
    return threads


@contextmanager
def _start_up_noise_hidden() -> Iterator[None]:
    """On a machine without CUDA, TensorFlow reports errors that no log level turns off."""
    if os.environ["TF_CPP_MIN_LOG_LEVEL"] == "0":
        yield
        return
    with open(os.dup(2), "wb") as stderr, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)
