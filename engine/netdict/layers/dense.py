"""Layers with parameters that work on the features of each frame."""

import tensorflow as tf

from dimflow.engine import ops
from dimflow.engine.initializers import InitSpec
from dimflow.engine.netdict.layer_scope import LayerScope
from dimflow.engine.netdict.layers.basic import activated
from dimflow.engine.netdict.registry import LayerResult, layer
from dimflow.engine.tensor import Tensor


@layer("linear")
def linear(
    scope: LayerScope,
    source: Tensor,
    *,
    activation: str | None = None,
    with_bias: bool = True,
    forward_weights_init: InitSpec = "glorot_uniform",
    bias_init: InitSpec = 0.0,
) -> LayerResult:
    """An affine map of the features, or an embedding of labels."""
    in_dim, out_dim = source.sparse_dim or scope.in_dim(source), scope.out_dim()
    weight = scope.parameter("W", [in_dim.static_size, out_dim.static_size], forward_weights_init)
    bias = scope.parameter("b", [out_dim.static_size], bias_init) if with_bias else None
    if source.sparse_dim is None:
        return activated(scope, ops.linear(source, weight, bias, in_dim=in_dim, out_dim=out_dim), activation)
    x = ops.embed(source, weight, out_dim=out_dim)
    return activated(scope, x if bias is None else x.map(lambda raw: tf.add(raw, bias)), activation)


@layer("softmax")
def softmax(
    scope: LayerScope,
    source: Tensor,
    *,
    with_bias: bool = True,
    forward_weights_init: InitSpec = "glorot_uniform",
    bias_init: InitSpec = 0.0,
) -> LayerResult:
    """A linear layer followed by a softmax."""
    return linear(
        scope,
        source,
        activation="softmax",
        with_bias=with_bias,
        forward_weights_init=forward_weights_init,
        bias_init=bias_init,
    )


@layer("layer_norm")
def layer_norm(scope: LayerScope, source: Tensor, *, epsilon: float = 1e-6) -> Tensor:
    """Normalise the features of each frame."""
    dim = scope.in_dim(source)
    scale, bias = scope.parameter("scale", [dim.static_size], 1.0), scope.parameter("bias", [dim.static_size], 0.0)
    return ops.layer_norm(source, scale, bias, dim=dim, epsilon=epsilon)
