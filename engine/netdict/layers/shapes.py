"""Layers that rearrange or cut their input."""

from collections.abc import Sequence

from dimflow.common.errors import ConfigError
from dimflow.engine import ops
from dimflow.engine.dims import Dim
from dimflow.engine.netdict.axes import AxesRef, AxisRef
from dimflow.engine.netdict.layer_scope import LayerScope
from dimflow.engine.netdict.registry import layer
from dimflow.engine.tensor import Tensor


@layer("merge_dims")
def merge_dims(scope: LayerScope, source: Tensor, *, axes: AxesRef, out_dim: Dim | None = None) -> Tensor:
    """Flatten several axes into one. An `out_dim` without a size is defined here."""
    dims = scope.dims(source, axes)
    x, merged = ops.merge_dims(
        source, dims if scope.behavior.merge_dims_keeps_listed_order else sorted(dims, key=source.index)
    )
    return scope.declare(x, merged, out_dim)


@layer("split_dims")
def split_dims(
    scope: LayerScope, source: Tensor, *, axis: AxisRef, dims: Sequence[int | Dim], pad_to_multiples: bool | None = None
) -> Tensor:
    """Unflatten one axis. One of `dims` may be -1 or a Dim without a size."""
    dim = scope.dim(source, axis)
    parts = [
        scope.resolve(part)
        if isinstance(part, Dim)
        else None
        if part == -1
        else Dim(f"{scope.path}:{index}", part, dim.kind)
        for index, part in enumerate(dims)
    ]
    x, made = ops.split_dim(source, dim, parts, pad=pad_to_multiples)
    for part, result in zip(dims, made, strict=True):
        x = scope.declare(x, result, part if isinstance(part, Dim) else None)
    return x


@layer("slice")
def slice_layer(
    scope: LayerScope,
    source: Tensor,
    *,
    axis: AxisRef,
    slice_start: int | None = None,
    slice_end: int | None = None,
    slice_step: int | None = None,
    out_dim: Dim | None = None,
) -> Tensor:
    """Slice each sequence as Python slices a list."""
    step = 1 if slice_step is None else slice_step
    x, dim = ops.slice_dim(source, scope.dim(source, axis), slice_start, slice_end, step)
    return scope.declare(x, dim, out_dim)


@layer("slice_nd")
def slice_nd(
    scope: LayerScope,
    source: Tensor,
    *,
    start: Tensor,
    size: int | Dim | Tensor | None,
    min_size: int | None = None,
    axis: AxisRef = "T",
    out_spatial_dim: Dim | None = None,
) -> Tensor:
    """Cut `size` frames, or with None all that are left, from each position in `start`."""
    if not isinstance(start, Tensor):
        raise ConfigError(f'"start" is the name of a layer, not {start!r}; the class "slice" takes numbers')
    if isinstance(size, Dim):
        out_spatial_dim = size
        size = scope.resolve(size).static_size
    dim = scope.dim(source, axis)
    x, window = ops.slice_nd(source, dim, start, size, min_size=min_size or 0, name=f"{scope.path}:slice")
    return scope.declare(x, window, out_spatial_dim)
