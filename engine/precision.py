"""Mixed precision: products compute in a short type, while parameters and all other results stay float32."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import tensorflow as tf

from dimflow.common.options import choose

_TYPES = {"float32": tf.float32, "bfloat16": tf.bfloat16, "float16": tf.float16}
_compute_type: ContextVar[tf.DType] = ContextVar("compute_type", default=tf.float32)


@contextmanager
def mixed_precision(dtype: str) -> Iterator[None]:
    """Make the matrix products and convolutions of this block compute in `dtype`."""
    token = _compute_type.set(choose("precision", dtype, _TYPES))
    try:
        yield
    finally:
        _compute_type.reset(token)


def in_compute_type(function: Callable[..., tf.Tensor], *arrays: tf.Tensor) -> tf.Tensor:
    dtype = _compute_type.get()
    if dtype == tf.float32 or arrays[0].dtype != tf.float32:
        return function(*arrays)
    return tf.cast(function(*(tf.cast(array, dtype) for array in arrays)), tf.float32)
