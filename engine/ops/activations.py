"""Activation functions."""

from collections.abc import Callable

import tensorflow as tf

from dimflow.common.options import choose
from dimflow.engine.dims import Dim
from dimflow.engine.tensor import Tensor, elementwise

_POINTWISE: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "abs": tf.abs,
    "elu": tf.nn.elu,
    "gelu": tf.nn.gelu,
    "identity": lambda x: x,
    "log_sigmoid": tf.math.log_sigmoid,
    "relu": tf.nn.relu,
    "sigmoid": tf.sigmoid,
    "silu": tf.nn.silu,
    "softplus": tf.nn.softplus,
    "swish": tf.nn.silu,
    "tanh": tf.tanh,
}


def activate(x: Tensor, name: str) -> Tensor:
    """Apply the pointwise function of that name."""
    return elementwise(choose("activation", name, _POINTWISE), x)


def softmax(x: Tensor, dim: Dim) -> Tensor:
    """Normalise over the real positions of `dim`."""
    return _normalize(tf.nn.softmax, x, dim)


def log_softmax(x: Tensor, dim: Dim) -> Tensor:
    return _normalize(tf.nn.log_softmax, x, dim)


def _normalize(function: Callable[..., tf.Tensor], x: Tensor, dim: Dim) -> Tensor:
    # A finite floor keeps an empty sequence from turning into NaN.
    x = x.with_finite_padding().fill_padding(dim, float(x.dtype.min) / 2)
    return x.map(lambda raw: function(raw, axis=x.index(dim))).fill_padding(dim, 0)
