"""Matrix products on plain arrays, in the precision of the run."""

from functools import partial
from typing import Any

import tensorflow as tf

from dimflow.engine import target
from dimflow.engine.precision import in_compute_type

# Rows of a multiple of this many floats all fall into the same few cache sets, which halves the speed of a product
# that walks down their columns.
_ALIASING_WIDTH, _CACHE_LINE = 512, 16


def matmul(rows: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    if weight.shape[0] == 1:  # The kernel for products is six times as slow at this one.
        return rows * weight
    if not _aliases(weight.shape[1]):
        return in_compute_type(tf.matmul, rows, weight)

    @tf.custom_gradient  # type: ignore[untyped-decorator]
    def product(rows: tf.Tensor, weight: tf.Tensor) -> Any:
        def gradient(by_result: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            by_result = tf.convert_to_tensor(by_result)
            return in_compute_type(partial(tf.matmul, transpose_b=True), by_result, weight), outer_sum(rows, by_result)

        return in_compute_type(tf.matmul, rows, weight), gradient

    return product(tf.convert_to_tensor(rows), tf.convert_to_tensor(weight))


def with_bias(raw: tf.Tensor, bias: tf.Tensor | None) -> tf.Tensor:
    """On one thread of a CPU, `tf.nn.bias_add` takes ten times as long."""
    return raw if bias is None else raw + bias


def outer_sum(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    """The sum of the outer products of their rows: the gradient of a weight."""
    width, product = right.shape[1], partial(tf.matmul, transpose_a=True)
    if _aliases(width):
        return in_compute_type(product, left, tf.pad(right, [[0, 0], [0, _CACHE_LINE]]))[:, :width]
    return in_compute_type(product, left, right)


def _aliases(width: int | None) -> bool:
    return bool(width and width % _ALIASING_WIDTH == 0) and not (target.is_compiled() or target.on_gpu())
