"""Linear maps. Weights are plain arrays in the layout of RETURNN's checkpoints."""

import dataclasses

import tensorflow as tf

from dimflow.engine.dims import Dim
from dimflow.engine.errors import DimMismatchError
from dimflow.engine.ops.indexing import check_labels
from dimflow.engine.tensor import Tensor


def linear(x: Tensor, weight: tf.Tensor, bias: tf.Tensor | None = None, *, in_dim: Dim, out_dim: Dim) -> Tensor:
    """Contract `in_dim` with `weight` [in, out]."""
    check_weight(weight, [in_dim.static_size, out_dim.static_size])
    x = x.with_finite_padding()
    others = x.other_dims(in_dim)
    # One large 2-D product is much faster than a batch of small ones.
    rows = tf.matmul(tf.reshape(x.arranged([*others, in_dim]), [-1, in_dim.static_size]), weight)
    if bias is not None:
        rows = tf.nn.bias_add(rows, bias)
    return x.with_axes(tf.reshape(rows, [*map(x.extent, others), out_dim.static_size]), [*others, out_dim])


def embed(labels: Tensor, weight: tf.Tensor, *, out_dim: Dim) -> Tensor:
    """Look up the rows of `weight` [labels, out]."""
    vocabulary = check_labels(labels)
    check_weight(weight, [vocabulary.static_size, out_dim.static_size])
    rows = tf.gather(weight, tf.clip_by_value(labels.raw, 0, vocabulary.static_size - 1))
    return dataclasses.replace(labels.with_axes(rows, [*labels.dims, out_dim]), sparse_dim=None, finite_padding=True)


def check_weight(weight: tf.Tensor, shape: list[int]) -> None:
    if list(weight.shape) != shape:
        raise DimMismatchError(f"the weight has the shape {list(weight.shape)}, but the dims call for {shape}")
