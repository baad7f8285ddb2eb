"""The Conformer encoder."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from dimflow.engine.deferred import ops
from dimflow.engine.dims import Dim, FeatureDim
from dimflow.engine.modules.attention import SelfAttention
from dimflow.engine.modules.basic import BatchNorm, Conv, FeedForward, LayerNorm, Linear, RMSNorm, dropout, residual

if TYPE_CHECKING:
    from dimflow.engine.scope import Scope
    from dimflow.engine.tensor import Tensor

_LAYER_NORM = LayerNorm()


@dataclass(frozen=True, kw_only=True)
class ConformerEncoder:
    """Strided convolutions that each halve the frame rate, then blocks of attention and convolution."""

    width: int = 144
    blocks: int = 4
    heads: int = 4
    kernel: int = 15
    expansion: int = 4
    channels: int = 32
    halvings: int = 2
    positions: Literal["none", "relative", "rotary"] = "rotary"
    conv_norm: LayerNorm | BatchNorm | RMSNorm = _LAYER_NORM
    dropout: float = 0.1

    def __call__(self, scope: Scope, x: Tensor, time: Dim) -> tuple[Tensor, Dim]:
        """Also returns the new time."""
        x, time = self._subsample(scope.child("front"), x, time)
        for index in range(self.blocks):
            x = self._block(scope.child(f"block{index}"), x, time)
        return x, time

    def _subsample(self, scope: Scope, x: Tensor, time: Dim) -> tuple[Tensor, Dim]:
        bands, conv = x.feature_dim, Conv(FeatureDim("channels", self.channels), 3, stride=2, padding="same_static")
        x = ops.insert_axis(x, ops.Axis.static(FeatureDim("channel", 1)))
        for index in range(self.halvings):
            x, (time, bands) = conv(scope.child(f"conv{index}"), x, time, bands)
            x = ops.activate(x, "relu")
        x, merged = ops.merge_dims(x, [bands, x.feature_dim])
        return dropout(
            scope, Linear(FeatureDim("encoder", self.width))(scope.child("out"), x, merged), self.dropout
        ), time

    def _block(self, scope: Scope, x: Tensor, time: Dim) -> Tensor:
        feed_forward, attention = FeedForward(self.expansion), SelfAttention(self.heads, self.positions)
        x = residual(scope.child("ff1"), x, feed_forward, rate=self.dropout, scale=0.5)
        x = residual(scope.child("attention"), x, functools.partial(attention, along=time), rate=self.dropout)
        x = residual(scope.child("conv"), x, functools.partial(self._convolve, time=time), rate=self.dropout)
        x = residual(scope.child("ff2"), x, feed_forward, rate=self.dropout, scale=0.5)
        return LayerNorm()(scope.child("norm"), x)

    def _convolve(self, scope: Scope, x: Tensor, time: Dim) -> Tensor:
        linear = Linear(x.feature_dim)
        x = linear(scope.child("value"), x) * ops.activate(linear(scope.child("gate"), x), "sigmoid")
        x, _ = Conv(x.feature_dim, self.kernel, groups=self.width, init="lecun_uniform")(
            scope.child("depthwise"), x, time
        )
        return linear(scope.child("out"), ops.activate(self.conv_norm(scope.child("depthwise_norm"), x), "swish"))
