"""Tensors whose axes are named by dims, and which carry the lengths of their sequences."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from dimflow.engine import checks
from dimflow.engine.dims import Dim
from dimflow.engine.errors import DimMismatchError

Scalar = bool | int | float
Extent = Any  # The padded size of an axis: an int, or a scalar tf.Tensor where it is only known at run time.


@dataclass(frozen=True, eq=False)
class Axis:
    """A dim as it stands in one batch. Without `lengths`, all its positions are real."""

    dim: Dim
    extent: Extent
    lengths: Tensor | None = None

    @classmethod
    def static(cls, dim: Dim) -> Axis:
        return cls(dim, dim.static_size)

    def resized(self, formula: Callable[[Any], Any]) -> Axis:
        """Apply one size formula, which must never shrink as its argument grows, to the dim, extent and lengths."""
        lengths = self.lengths and self.lengths.map(formula)
        return Axis(formula(self.dim), formula(self.extent), lengths)

    def sizes(self) -> Tensor:
        """The number of real positions: the lengths if there are any, else a scalar."""
        return self.lengths or Tensor(tf.convert_to_tensor(self.extent, tf.int32), ())

    def positions(self) -> Tensor:
        """0, 1, 2, ... along this axis."""
        lengths = {self.dim: self.lengths} if self.lengths else {}
        return Tensor(tf.range(self.extent), (self.dim,), lengths, finite_padding=True)

    def mask(self) -> Tensor:
        """True at the real positions. The mask has no padding of its own along this axis."""
        return Axis(self.dim, self.extent).positions() < self.sizes()


@dataclass(frozen=True, eq=False, repr=False)
class Tensor:
    """A padded `tf.Tensor` with a dim for each axis.

    `lengths` gives, for each padded dim, the number of real positions as an int32 Tensor, mostly of shape [batch].
    `sparse_dim` says that the values are indices into that dim. Padding may hold anything, NaN included, unless
    `finite_padding` is set; ops use that flag to clean an input once rather than at every step.
    """

    raw: tf.Tensor
    dims: tuple[Dim, ...]
    lengths: Mapping[Dim, Tensor] = field(default_factory=dict)
    sparse_dim: Dim | None = None
    finite_padding: bool = False

    def __post_init__(self) -> None:
        raw, dims = tf.convert_to_tensor(self.raw), tuple(self.dims)
        declared = tf.TensorShape([dim.size for dim in dims])
        if len(set(dims)) != len(dims):
            raise DimMismatchError(f"the dims {list(dims)} are not distinct; give each axis a dim of its own")
        if not raw.shape.is_compatible_with(declared):
            raise DimMismatchError(f"an array of shape {raw.shape} does not fit the dims {list(dims)}")
        if stray := [dim for dim in self.lengths if dim not in dims or dim.is_static]:
            raise DimMismatchError(f"lengths were given for {stray[0]}, which is not a dynamic dim of {list(dims)}")
        if not tf.executing_eagerly() and not raw.shape.is_subtype_of(declared):
            raw = tf.ensure_shape(raw, declared)
        object.__setattr__(self, "raw", raw)
        object.__setattr__(self, "dims", dims)

    def __repr__(self) -> str:
        return str(list(self.dims)) + (f" of indices into {self.sparse_dim}" if self.sparse_dim else "")

    def __tf_flatten__(self) -> tuple[Any, tuple[Any, ...]]:
        padded = tuple(dim for dim in self.dims if dim in self.lengths)
        metadata = (self.dims, padded, self.sparse_dim, self.finite_padding)
        return metadata, (self.raw, *(self.lengths[dim] for dim in padded))

    @classmethod
    def __tf_unflatten__(cls, metadata: Any, components: tuple[Any, ...]) -> Tensor:
        # TensorFlow also puts shapes, dtypes and specs where the arrays are, so nothing is validated here.
        dims, padded, sparse_dim, finite_padding = metadata
        tensor = object.__new__(cls)
        lengths = dict(zip(padded, components[1:], strict=True))
        vars(tensor).update(
            raw=components[0], dims=dims, lengths=lengths, sparse_dim=sparse_dim, finite_padding=finite_padding
        )
        return tensor

    @property
    def dtype(self) -> tf.DType:
        return self.raw.dtype

    def index(self, dim: Dim) -> int:
        if dim not in self.dims:
            raise DimMismatchError(f"there is no dim {dim} in {self}")
        return self.dims.index(dim)

    def extent(self, dim: Dim) -> Extent:
        index = self.index(dim)
        known = self.raw.shape[index]
        return tf.shape(self.raw)[index] if known is None else known

    def axis(self, dim: Dim) -> Axis:
        return Axis(dim, self.extent(dim), self.lengths.get(dim))

    def other_dims(self, *dims: Dim) -> tuple[Dim, ...]:
        """All dims but the given ones, which must exist: those that ride along in an op."""
        taken = {self.index(dim) for dim in dims}
        if len(taken) != len(dims):
            raise DimMismatchError(f"a dim is named twice in {list(dims)}")
        return tuple(dim for index, dim in enumerate(self.dims) if index not in taken)

    def arranged(self, dims: Sequence[Dim]) -> tf.Tensor:
        """The raw array with its axes in the given order, and size 1 for each dim that this tensor lacks."""
        order = [self.dims.index(dim) for dim in dims if dim in self.dims]
        if len(order) != len(self.dims):
            raise DimMismatchError(f"{self} does not fit into {list(dims)}")
        raw = self.raw if order == sorted(order) else tf.transpose(self.raw, order)
        for index, dim in enumerate(dims):
            if dim not in self.dims:
                raw = tf.expand_dims(raw, index)
        return raw

    def map(self, function: Callable[[tf.Tensor], tf.Tensor]) -> Tensor:
        """Apply a function that keeps the shape, and keeps finite values finite."""
        return dataclasses.replace(self, raw=function(self.raw))

    def with_axes(self, raw: tf.Tensor, axes: Iterable[Dim | Axis]) -> Tensor:
        """Name the result of raw array code. A Dim keeps the lengths it has here; an Axis brings its own."""
        dims, lengths = [], {}
        for entry in axes:
            dim, sizes = (entry.dim, entry.lengths) if isinstance(entry, Axis) else (entry, self.lengths.get(entry))
            dims.append(dim)
            if sizes:
                lengths[dim] = sizes
        for dim, sizes in lengths.items():
            if lost := [other for other in sizes.dims if other in self.dims and other not in dims]:
                raise DimMismatchError(f"cannot change {lost[0]} in {self}, because the lengths of {dim} vary along it")
        return Tensor(raw, tuple(dims), lengths, self.sparse_dim, self.finite_padding)

    def fill_padding(self, dim: Dim, value: Scalar) -> Tensor:
        """Set the padding along `dim`. The result gains any dim that only the lengths had."""
        if self.axis(dim).lengths is None:
            return self
        filled = where(self.axis(dim).mask(), self, value)
        return dataclasses.replace(filled, sparse_dim=self.sparse_dim)

    def with_finite_padding(self) -> Tensor:
        """Clear the padding unless it is known to be harmless: a gradient of 0 times NaN would still be NaN."""
        if self.finite_padding or not self.lengths or not (self.dtype.is_floating or self.dtype.is_complex):
            return self if self.finite_padding else dataclasses.replace(self, finite_padding=True)
        return self.with_padding(0)

    def with_padding(self, value: Scalar) -> Tensor:
        """Set the padding along all dims. Where only the lengths have a dim, what any of them uses is kept."""
        raw = self.raw
        for dim in self.lengths:
            mask = self.axis(dim).mask()
            foreign = [index for index, other in enumerate(mask.dims) if other not in self.dims]
            if foreign:
                mask = Tensor(tf.reduce_any(mask.raw, foreign), tuple(d for d in mask.dims if d in self.dims))
            raw = tf.where(mask.arranged(self.dims), raw, tf.cast(value, raw.dtype))
        return dataclasses.replace(self, raw=raw, finite_padding=True)

    def __add__(self, other: Operand) -> Tensor:
        return elementwise(tf.add, self, other)

    def __sub__(self, other: Operand) -> Tensor:
        return elementwise(tf.subtract, self, other)

    def __mul__(self, other: Operand) -> Tensor:
        return elementwise(tf.multiply, self, other)

    def __truediv__(self, other: Operand) -> Tensor:
        return elementwise(tf.truediv, self, other.with_padding(1) if isinstance(other, Tensor) else other)

    def __radd__(self, other: Scalar) -> Tensor:
        return self + other

    def __rsub__(self, other: Scalar) -> Tensor:
        return elementwise(tf.subtract, other, self)

    def __rmul__(self, other: Scalar) -> Tensor:
        return self * other

    def __neg__(self) -> Tensor:
        return self.map(tf.negative)

    def __lt__(self, other: Operand) -> Tensor:
        return elementwise(tf.less, self, other)

    def __le__(self, other: Operand) -> Tensor:
        return elementwise(tf.less_equal, self, other)

    def __gt__(self, other: Operand) -> Tensor:
        return elementwise(tf.greater, self, other)

    def __ge__(self, other: Operand) -> Tensor:
        return elementwise(tf.greater_equal, self, other)

    def __and__(self, other: Operand) -> Tensor:
        return elementwise(tf.logical_and, self, other)

    def __or__(self, other: Operand) -> Tensor:
        return elementwise(tf.logical_or, self, other)

    def __invert__(self) -> Tensor:
        return self.map(tf.logical_not)


Operand = Tensor | Scalar


def elementwise(function: Callable[..., tf.Tensor], *operands: Operand) -> Tensor:
    """Apply a broadcasting function, with axes matched by dim. It must keep finite values finite."""
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    dims = joint_dims(tensors)
    dtype = tensors[-1].dtype
    arrays = [
        operand.with_finite_padding().arranged(dims) if isinstance(operand, Tensor) else _constant(operand, dtype)
        for operand in operands
    ]
    return Tensor(function(*arrays), dims, joint_lengths(tensors), finite_padding=True)


def where(condition: Tensor, if_true: Operand, if_false: Operand) -> Tensor:
    """Select by `condition`. Unlike a product with a mask, this stops NaN in values and in gradients."""
    branches = [branch for branch in (if_true, if_false) if isinstance(branch, Tensor)]
    tensors = [*branches, condition]
    dims = joint_dims(tensors)
    true, false = (
        branch.arranged(dims)
        if isinstance(branch, Tensor)
        else _constant(branch, branches[0].dtype if branches else None)
        for branch in (if_true, if_false)
    )
    finite = all(branch.finite_padding or not branch.lengths for branch in branches)
    return Tensor(tf.where(condition.arranged(dims), true, false), dims, joint_lengths(tensors), finite_padding=finite)


def joint_dims(tensors: Sequence[Tensor]) -> tuple[Dim, ...]:
    """The dims of all tensors, in the order of the one that has the most, so that little is transposed."""
    dims = list(max(tensors, key=lambda tensor: len(tensor.dims)).dims)
    for dim in (dim for tensor in tensors for dim in tensor.dims if dim not in dims):
        first_static = next((index for index, other in enumerate(dims) if other.is_static), len(dims))
        dims.insert(0 if dim.is_batch else len(dims) if dim.is_static else first_static, dim)
    return tuple(dims)


def joint_lengths(tensors: Sequence[Tensor]) -> dict[Dim, Tensor]:
    """The lengths of all tensors, with a run-time check wherever two have their own for one dim."""
    joint: dict[Dim, Tensor] = {}
    for tensor in tensors:
        for dim, lengths in tensor.lengths.items():
            if joint.setdefault(dim, lengths).raw is not lengths.raw:
                forbid(elementwise(tf.not_equal, joint[dim], lengths), f"two tensors differ in their lengths of {dim}")
    return joint


def forbid(violation: Tensor, message: str) -> None:
    """Make it a run-time error for any real position of `violation` to be true."""
    for dim in tuple(violation.lengths):
        violation = violation.fill_padding(dim, False)
    within_sequence = [index for index, dim in enumerate(violation.dims) if not dim.is_batch]
    checks.forbid(tf.reduce_any(violation.raw, within_sequence), message)


def _constant(value: Scalar, dtype: tf.DType | None) -> tf.Tensor:
    if dtype is not None and dtype.is_integer and value != int(value):
        raise DimMismatchError(f"cannot combine {value} with a tensor of {dtype.name}; cast the tensor first")
    return tf.constant(value) if dtype is None else tf.constant(dtype.as_numpy_dtype(value))
