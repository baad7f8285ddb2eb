"""Normalisation."""

from collections.abc import Sequence

import tensorflow as tf

from dimflow.engine.dims import Dim
from dimflow.engine.ops.dense import check_weight
from dimflow.engine.ops.reduction import count, reduce
from dimflow.engine.tensor import Tensor, elementwise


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


def moments(x: Tensor, dims: Sequence[Dim], *, across_replicas: bool = False) -> tuple[Tensor, Tensor]:
    """The mean and the variance over the real positions of `dims`, if need be those of all devices together."""

    def total(sums: Tensor) -> Tensor:
        context = tf.distribute.get_replica_context()
        shared = across_replicas and context is not None and context.num_replicas_in_sync > 1
        return sums.map(lambda raw: context.all_reduce("SUM", raw)) if shared else sums

    number = elementwise(tf.maximum, total(count(x, dims).cast(x.dtype)), 1)
    mean = total(reduce(x, "sum", dims)) / number
    return mean, total(reduce(elementwise(tf.math.squared_difference, x, mean), "sum", dims)) / number


def standardize(x: Tensor, mean: Tensor, variance: Tensor, epsilon: float) -> Tensor:
    return (x - mean) * elementwise(tf.math.rsqrt, variance + epsilon)
