"""Axis specifiers such as "T", "F" and "dim:20"."""

from collections.abc import Callable, Sequence

from dimflow.common.errors import ConfigError, describe_unknown
from dimflow.engine.dims import Dim
from dimflow.engine.errors import DimMismatchError
from dimflow.engine.tensor import Tensor

AxisRef = str | Dim
AxesRef = AxisRef | Sequence[AxisRef]


def find_dim(x: Tensor, axis: AxesRef) -> Dim:
    dims = find_dims(x, axis)
    if len(dims) != 1:
        raise DimMismatchError(f"the axis {axis!r} must match exactly one dim of {x}, but it matches {len(dims)}")
    return dims[0]


def find_dims(x: Tensor, axes: AxesRef) -> list[Dim]:
    if isinstance(axes, Dim):
        return [x.dims[x.index(axes)]]
    if isinstance(axes, list | tuple):
        return [dim for axis in axes for dim in find_dims(x, axis)]
    if not isinstance(axes, str):
        raise ConfigError(f'an axis is given as a Dim or as a name such as "T" or "F", not as {axes!r}')
    name = axes.lower()
    if name.startswith("dim:") and name[4:].isdigit():
        dims = [dim for dim in x.dims if dim.size == int(name[4:])]
    elif name in _SINGLE:
        dims = _SINGLE[name](x)
    elif name in _GROUPS:
        return _GROUPS[name](x)
    else:
        raise ConfigError(describe_unknown("axis", axes, [*_SINGLE, *_GROUPS, "dim:<size>"]))
    if len(dims) != 1:
        raise DimMismatchError(f'the axis "{axes}" must match exactly one dim of {x}, but it matches {len(dims)}')
    return dims


def _batch(x: Tensor) -> list[Dim]:
    return [dim for dim in x.dims if dim.is_batch]


def _static(x: Tensor) -> list[Dim]:
    return [dim for dim in x.dims if dim.is_static]


def _dynamic(x: Tensor) -> list[Dim]:
    return [dim for dim in x.dims if not dim.is_static and not dim.is_batch]


def _time(x: Tensor) -> list[Dim]:
    return _dynamic(x)[:1]


def _feature(x: Tensor) -> list[Dim]:
    return [] if x.sparse_dim else _static(x)[-1:]


def _all_but(*groups: Callable[[Tensor], list[Dim]]) -> Callable[[Tensor], list[Dim]]:
    return lambda x: list(x.other_dims(*(dim for group in groups for dim in group(x))))


_SINGLE = {"b": _batch, "batch": _batch, "t": _time, "time": _time, "f": _feature, "feature": _feature}
_GROUPS: dict[str, Callable[[Tensor], list[Dim]]] = {
    "static": _static,
    "dyn": _dynamic,
    "dynamic": _dynamic,
    "except_batch": _all_but(_batch),
    "except_time": _all_but(_batch, _time),
    "spatial": _all_but(_batch, _feature),
    "spatial_except_time": _all_but(_batch, _feature, _time),
}
