"""Layers that slide a window."""

from collections.abc import Sequence
from typing import Any

from dimflow.common.errors import ConfigError
from dimflow.engine import ops
from dimflow.engine.dims import Dim
from dimflow.engine.errors import DimMismatchError
from dimflow.engine.initializers import InitSpec
from dimflow.engine.netdict.axes import AxesRef
from dimflow.engine.netdict.layer_scope import LayerScope
from dimflow.engine.netdict.layers.basic import activated
from dimflow.engine.netdict.registry import LayerResult, layer
from dimflow.engine.tensor import Tensor

PerAxis = int | Sequence[int]


@layer("conv")
def conv(
    scope: LayerScope,
    source: Tensor,
    *,
    filter_size: Sequence[int],
    padding: str,
    strides: PerAxis = 1,
    dilation_rate: PerAxis = 1,
    groups: int = 1,
    in_spatial_dims: AxesRef | None = None,
    out_spatial_dims: Sequence[Dim] | None = None,
    with_bias: bool | None = None,
    activation: str | None = None,
    forward_weights_init: InitSpec = "glorot_uniform",
    bias_init: InitSpec = 0.0,
) -> LayerResult:
    """Convolve over one to three axes."""
    in_dim, out_dim = scope.in_dim(source), scope.out_dim()
    windows = _windows(scope, source, in_spatial_dims, filter_size, strides, dilation_rate, padding)
    shape = [*(window.size for window in windows), in_dim.static_size // max(groups, 1), out_dim.static_size]
    weight = scope.parameter("W", shape, forward_weights_init)
    with_bias = scope.behavior.conv_with_bias if with_bias is None else with_bias
    bias = scope.parameter("bias", [out_dim.static_size], bias_init) if with_bias else None
    x, dims = ops.conv(source, weight, bias, windows=windows, in_dim=in_dim, out_dim=out_dim, groups=groups)
    return activated(scope, _declare_all(scope, x, dims, out_spatial_dims), activation)


@layer("pool")
def pool(
    scope: LayerScope,
    source: Tensor,
    *,
    mode: str,
    pool_size: Sequence[int],
    padding: str = "valid",
    strides: PerAxis | None = None,
    dilation_rate: PerAxis = 1,
    in_spatial_dims: AxesRef | None = None,
    out_spatial_dims: Sequence[Dim] | None = None,
) -> Tensor:
    """Take the maximum or the average of each window."""
    windows = _windows(scope, source, in_spatial_dims, pool_size, strides or pool_size, dilation_rate, padding)
    x, dims = ops.pool(source, mode.lower(), windows=windows, feature=scope.in_dim(source))
    return _declare_all(scope, x, dims, out_spatial_dims)


def _windows(
    scope: LayerScope,
    x: Tensor,
    axes: AxesRef | None,
    sizes: Sequence[int],
    strides: PerAxis,
    dilations: PerAxis,
    padding: str,
) -> list[ops.Window]:
    if not isinstance(sizes, list | tuple):
        raise ConfigError(f"the window has one size for each axis, as in ({sizes},), not {sizes!r}")
    dims = scope.dims(x, axes) if axes else [dim for dim in x.other_dims(scope.in_dim(x)) if not dim.is_batch]
    if len(dims) != len(sizes):
        raise DimMismatchError(f'the window {sizes} does not fit the axes {dims}; name them in "in_spatial_dims"')
    settings = zip(dims, sizes, _each(strides, dims, "strides"), _each(dilations, dims, "dilation_rate"), strict=True)
    return [ops.Window(dim, size, stride, dilation, padding.lower()) for dim, size, stride, dilation in settings]


def _each(value: Any, dims: Sequence[Dim], option: str) -> Sequence[Any]:
    values = value if isinstance(value, list | tuple) else [value] * len(dims)
    if len(values) != len(dims):
        raise ConfigError(f'"{option}" needs one value for each of the axes {list(dims)}, but it is {value!r}')
    return values


def _declare_all(scope: LayerScope, x: Tensor, made: Sequence[Dim], declared: Sequence[Dim] | None) -> Tensor:
    for dim, name in zip(made, _each(declared, made, "out_spatial_dims"), strict=True):
        x = scope.declare(x, dim, name)
    return x
