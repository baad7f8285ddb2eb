"""What a layer function can ask for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from dimflow.common.errors import ConfigError
from dimflow.engine import ops
from dimflow.engine.dims import Dim, FeatureDim, apply_operator
from dimflow.engine.errors import DimMismatchError
from dimflow.engine.initializers import InitSpec
from dimflow.engine.netdict import axes
from dimflow.engine.netdict.axes import AxesRef
from dimflow.engine.netdict.behavior import Behavior
from dimflow.engine.scope import Scope
from dimflow.engine.tensor import Tensor


@dataclass(frozen=True)
class LayerScope:
    scope: Scope
    behavior: Behavior
    options: Mapping[str, Any]
    target_classes: Dim | None  # the output features that the layer's target calls for
    defined_dims: dict[Dim, Dim]  # for the whole network: dims declared without a size, and what layers made of them

    @property
    def path(self) -> str:
        return self.scope.path

    def parameter(self, name: str, shape: Sequence[int], init: InitSpec) -> tf.Tensor:
        return self.scope.parameter(name, shape, init)

    def dim(self, x: Tensor, axis: AxesRef) -> Dim:
        return axes.find_dim(x, self._resolve_axes(axis))

    def dims(self, x: Tensor, axis: AxesRef) -> list[Dim]:
        return axes.find_dims(x, self._resolve_axes(axis))

    def in_dim(self, x: Tensor) -> Dim:
        """The input features: the option `in_dim`, else the feature axis."""
        return self.dim(x, self.options.get("in_dim") or "F")

    def out_dim(self) -> Dim:
        """The output features: from the option `out_dim` or `n_out`, else from the target."""
        if declared := self.options.get("out_dim"):
            return self.resolve(declared)
        if (size := self.options.get("n_out")) is not None:
            return FeatureDim(f"{self.path}:out", size)
        if self.target_classes is None:
            raise ConfigError('the number of outputs is unknown; give "n_out", "out_dim" or a "target"')
        return self.target_classes

    def resolve(self, dim: Dim) -> Dim:
        """A dim from the network dict, with the sizes that earlier layers have defined."""
        if not isinstance(dim, Dim):
            raise ConfigError(f"expected a Dim, not {dim!r}")
        if dim in self.defined_dims or dim.operator is None or not self.defined_dims:
            return self.defined_dims.get(dim, dim)
        first, *others = [self.resolve(part) if isinstance(part, Dim) else part for part in dim.operands]
        assert isinstance(first, Dim)
        return apply_operator(dim.operator, first, *others)

    def declare(self, x: Tensor, made: Dim, declared: Dim | None) -> Tensor:
        """Give a dim that this layer made the name that the dict declares. One without a size gets its size here."""
        if declared is None:
            return x
        resolved = self.resolve(declared)
        if made.is_static and not resolved.is_static:
            resolved = self.defined_dims[declared] = Dim(declared.name, made.size, declared.kind)
        return ops.rename_dim(x, made, resolved)

    def activate(self, x: Tensor, name: str | None) -> Tensor:
        if name in ("softmax", "log_softmax"):
            return (ops.softmax if name == "softmax" else ops.log_softmax)(x, self.dim(x, "F"))
        return x if name is None else ops.activate(x, name)

    def align(self, tensors: Sequence[Tensor], *, ignore: Sequence[Dim] = ()) -> list[Tensor]:
        """Rename static dims of equal size, as layers make them from `n_out`, so that the tensors broadcast."""
        widest = max(tensors, key=lambda x: len(x.dims))
        aligned = []
        for x in tensors:
            for dim in reversed([dim for dim in x.dims if dim not in widest.dims and dim not in ignore]):
                free = [other for other in widest.dims if other not in x.dims and other not in ignore]
                twins = [other for other in free if dim.is_static and other.size == dim.size]
                if not twins:
                    raise DimMismatchError(f"its inputs do not fit together: one has {dim}, which another lacks")
                x = ops.rename_dim(x, dim, twins[-1])
            aligned.append(x)
        return aligned

    def _resolve_axes(self, axis: AxesRef) -> Any:
        if isinstance(axis, list | tuple):
            return [self._resolve_axes(each) for each in axis]
        return self.resolve(axis) if isinstance(axis, Dim) else axis
