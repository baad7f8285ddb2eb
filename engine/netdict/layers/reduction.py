"""Layers that reduce axes."""

from dimflow.common.errors import ConfigError
from dimflow.engine import ops
from dimflow.engine.netdict.axes import AxesRef
from dimflow.engine.netdict.layer_scope import LayerScope
from dimflow.engine.netdict.registry import layer
from dimflow.engine.tensor import Axis, Tensor


@layer("reduce")
def reduce(
    scope: LayerScope,
    source: Tensor,
    *,
    mode: str,
    axes: AxesRef | None = None,
    axis: AxesRef | None = None,
    keep_dims: bool = False,
    enforce_batch_dim_axis: int | None = None,
    use_time_mask: bool | None = None,
) -> Tensor:
    """sum, mean, max, min, logsumexp, argmax, argmin, any or all. Padding never counts, and nothing at all gives 0."""
    if (axis is None) == (axes is None) or enforce_batch_dim_axis:
        raise ConfigError('give either "axis" or "axes", and no "enforce_batch_dim_axis" but 0')
    dims = scope.dims(source, axes if axis is None else axis)
    x = ops.reduce(source, _mode(mode), dims)
    following = None
    for dim in reversed(source.inner_dims if keep_dims else ()):
        if dim in dims:
            dim = scope.new_dim(f"reduced {dim.name}", 1, dim.kind)
            x = ops.insert_axis(x, Axis.static(dim), before=following)
        following = dim
    return x


@layer("reduce_out")
def reduce_out(scope: LayerScope, source: Tensor, *, mode: str, num_pieces: int) -> Tensor:
    """Reduce each `num_pieces` neighbouring features to one, as maxout does."""
    features, piece = scope.in_dim(source), scope.new_dim("piece", num_pieces)
    x, (groups, _) = ops.split_dim(source, features, [None, piece])
    return ops.rename_dim(ops.reduce(x, _mode(mode), [piece]), groups, scope.new_dim("out", groups.size, "feature"))


def _mode(name: str) -> str:
    return "mean" if name.lower() == "avg" else name.lower()
