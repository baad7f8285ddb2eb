"""Normalisation."""

import tensorflow as tf

from dimflow.engine.dims import Dim
from dimflow.engine.ops.dense import check_weight
from dimflow.engine.tensor import Tensor


def layer_norm(x: Tensor, scale: tf.Tensor, bias: tf.Tensor, *, dim: Dim, epsilon: float = 1e-6) -> Tensor:
    """Bring each vector along the static `dim` to mean 0 and variance 1, then scale and shift it."""
    check_weight(scale, [dim.static_size])
    x = x.with_finite_padding()
    dims = [*x.other_dims(dim), dim]
    rows = tf.reshape(x.arranged(dims), [-1, dim.static_size])
    centered = rows - tf.reduce_mean(rows, axis=1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centered), axis=1, keepdims=True)
    rows = tf.nn.bias_add(centered * tf.math.rsqrt(variance + epsilon) * scale, bias)
    return x.with_axes(tf.reshape(rows, [x.extent(each) for each in dims]), dims)
