"""Layers without parameters that keep the shape."""

import functools
from collections.abc import Callable

import tensorflow as tf

from dimflow.common.options import choose
from dimflow.engine.netdict.layer_scope import LayerScope
from dimflow.engine.netdict.registry import LayerResult, layer
from dimflow.engine.tensor import Tensor, elementwise

_COMBINATIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "add": Tensor.__add__,
    "average": Tensor.__add__,
    "sub": Tensor.__sub__,
    "mul": Tensor.__mul__,
    "truediv": Tensor.__truediv__,
    "maximum": functools.partial(elementwise, tf.maximum),
    "minimum": functools.partial(elementwise, tf.minimum),
}


def activated(scope: LayerScope, x: Tensor, activation: str | None) -> LayerResult:
    return LayerResult(scope.activate(x, activation), x if activation in ("softmax", "log_softmax") else None)


@layer("copy")
@layer("dropout")
def copy(scope: LayerScope, source: Tensor) -> Tensor:
    """Pass the input on: to join sources, to apply `dropout` or to carry a loss."""
    return source


@layer("activation")
def activation_layer(scope: LayerScope, source: Tensor, *, activation: str) -> LayerResult:
    """Apply an activation function."""
    return activated(scope, source, activation)


@layer("combine")
def combine(scope: LayerScope, sources: list[Tensor], *, kind: str, activation: str | None = None) -> LayerResult:
    """Combine the sources value by value, from left to right."""
    x = functools.reduce(choose("kind", kind, _COMBINATIONS), scope.align(sources))
    return activated(scope, x / len(sources) if kind == "average" else x, activation)
