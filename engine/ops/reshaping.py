"""Joining, merging, splitting and renaming dims."""

import dataclasses
import functools
import math
import operator
from collections.abc import Sequence

import tensorflow as tf

from dimflow.engine.dims import Dim, ceil_div, minus
from dimflow.engine.errors import DimMismatchError
from dimflow.engine.ops.indexing import gather
from dimflow.engine.tensor import Axis, Tensor, elementwise, forbid, joint_dims, joint_lengths


def rename_dim(x: Tensor, old: Dim, new: Dim) -> Tensor:
    """Give an axis another dim of the same size; its lengths stay."""
    x.index(old)
    if old.size != new.size:
        raise DimMismatchError(f"the dim {new.name} is declared with {_size(new)}, but {old.name} has {_size(old)}")
    return x if old == new else _renamed(x, old, new)


def _size(dim: Dim) -> str:
    return f"size {dim.size}" if dim.is_static else "a varying size"


def _renamed(x: Tensor, old: Dim, new: Dim) -> Tensor:
    dims = tuple(new if dim == old else dim for dim in x.dims)
    lengths = {new if dim == old else dim: _renamed(sizes, old, new) for dim, sizes in x.lengths.items()}
    return dataclasses.replace(x, dims=dims, lengths=lengths)


def match_axis(x: Tensor, dim: Dim, axis: Axis, *, message: str | None = None) -> Tensor:
    """Declare that `dim` of `x` is `axis`, and check at run time that their lengths agree."""
    own = x.axis(dim)
    if dim.is_static and axis.dim.is_static:
        return rename_dim(x, dim, axis.dim)
    if own.lengths and axis.lengths and own.lengths.raw is axis.lengths.raw and dim == axis.dim:
        return x
    message = message or f"{dim} and {axis.dim} are declared the same, but their lengths differ"
    forbid(elementwise(tf.not_equal, own.sizes(), axis.sizes()), message)
    raw = with_extent(x.raw, x.index(dim), own.extent, axis.extent)
    lengths = {
        other: match_axis(sizes, dim, axis) if dim in sizes.dims else sizes for other, sizes in x.lengths.items()
    }
    return dataclasses.replace(x, lengths=lengths).with_axes(raw, [axis if each == dim else each for each in x.dims])


def with_extent(raw: tf.Tensor, index: int, old: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
    """Cut or zero-pad one axis of an array at its end."""
    raw = tf.pad(raw, [[0, minus(new, old) if axis == index else 0] for axis in range(raw.shape.rank)])
    return raw[(*[slice(None)] * index, slice(0, new))]


def concat(*parts: tuple[Tensor, Dim]) -> tuple[Tensor, Dim]:
    """Join tensors, each along its own static dim. Dims that only some of them have are broadcast."""
    joined = functools.reduce(operator.add, [dim for _, dim in parts])
    tensors = [x.with_finite_padding() for x, _ in parts]
    taken = [dim for _, dim in parts]
    order = [dim for dim in joint_dims(tensors) if any(dim in x.other_dims(own) for x, own in parts)]
    if clash := [dim for dim in taken if dim in order]:
        raise DimMismatchError(f"cannot join along {clash[0]}, since another part has it as a further axis")
    extents = [next(x.extent(dim) for x in tensors if dim in x.dims) for dim in order]
    arrays = [x.arranged([*order, dim]) for x, dim in zip(tensors, taken, strict=True)]
    arrays = [
        raw if len(x.dims) > len(order) else tf.broadcast_to(raw, [*extents, dim.static_size])
        for raw, x, dim in zip(arrays, tensors, taken, strict=True)
    ]
    return Tensor(tf.concat(arrays, -1), (*order, joined), joint_lengths(tensors), tensors[0].sparse_dim, True), joined


def merge_dims(x: Tensor, dims: Sequence[Dim]) -> tuple[Tensor, Dim]:
    """Flatten `dims`, the first varying slowest, into their product. Padding between them is squeezed out."""
    others = x.other_dims(*dims)
    if not dims or any(dim.is_batch for dim in dims):
        raise DimMismatchError(f"cannot merge {list(dims)}: name at least one dim, and not the batch dim")
    merged = functools.reduce(operator.mul, dims)
    # A static result stands where the last of its parts stood, so that features stay last.
    indices = [x.index(dim) for dim in dims]
    place = max(indices) - len(dims) + 1 if merged.is_static else min(indices)
    before, after = others[:place], others[place:]
    extent = math.prod(map(x.extent, dims))
    raw = tf.reshape(x.arranged([*before, *dims, *after]), [*map(x.extent, before), extent, *map(x.extent, after)])

    padded = [dim for dim in dims if dim in x.lengths]
    if not padded or (padded == [dims[0]] and not set(dims) & set(x.lengths[dims[0]].dims)):
        inner = math.prod(map(x.extent, dims[1:]))
        lengths = x.lengths[dims[0]].map(lambda sizes: sizes * inner) if padded else None
        return x.with_axes(raw, [*before, Axis(merged, extent, lengths), *after]), merged

    real = functools.reduce(operator.and_, [x.axis(dim).mask() for dim in padded])
    outer = [dim for dim in real.dims if dim not in dims]
    flags = tf.broadcast_to(real.arranged([*outer, *dims]), [*map(real.extent, outer), *map(x.extent, dims)])
    flags = tf.reshape(flags, [*map(real.extent, outer), extent])
    counts, order = compaction(flags)
    outer_lengths = {dim: sizes for dim, sizes in real.lengths.items() if dim in outer}
    lengths = Tensor(counts, tuple(outer), outer_lengths).with_padding(0)
    positions = Tensor(order, (*outer, merged), {**outer_lengths, merged: lengths})
    gappy = Axis(Dim("before compaction"), extent)
    return gather(x.with_finite_padding().with_axes(raw, [*before, gappy, *after]), gappy.dim, positions), merged


def compaction(keep: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """How many flags are true along the last axis, and where they are, followed by positions past the end."""
    extent = tf.shape(keep)[-1]
    # The extra position spares the sort an empty axis.
    places = tf.pad(tf.where(keep, tf.range(extent), extent), [*[[0, 0]] * (keep.shape.rank - 1), [1, 0]])
    return tf.reduce_sum(tf.cast(keep, tf.int32), axis=-1), tf.sort(places, axis=-1)[..., 1:]


def split_dim(
    x: Tensor, dim: Dim, into: Sequence[Dim | Axis | None], *, pad: bool | None = None
) -> tuple[Tensor, tuple[Dim, ...]]:
    """Unflatten `dim`, the first of `into` varying slowest.

    One entry, None or a dim of varying size, may be left to follow from the others. With `pad`, which is the default
    for a dim of varying size, a sequence that does not divide evenly is filled up with zeros.
    """
    source = x.axis(dim)
    axes = _split_axes(source, into, pad=not dim.is_static if pad is None else pad)
    dims = tuple(axis.dim for axis in axes)
    if any(axis.lengths for axis in axes[1:]) or any(dim in sizes.dims for sizes in x.lengths.values()):
        slots = [
            Axis(Dim(f"part {index}", axis.dim.size), axis.extent, axis.lengths) for index, axis in enumerate(axes)
        ]
        positions = slots[0].positions()
        for slot in slots[1:]:
            positions = positions * slot.sizes() + slot.positions()
        order = (*positions.other_dims(*(slot.dim for slot in slots)), *(slot.dim for slot in slots))
        x = gather(x, dim, positions.with_axes(positions.arranged(order), order))
        for slot, part in zip(slots, dims, strict=True):
            x = rename_dim(x, slot.dim, part)
        return x, dims

    extents = [axis.extent for axis in axes]
    if any(axis.dim.size != 1 for axis in axes[1:]):
        x = x.fill_padding(dim, 0)  # The last group reads past the end.
    index = x.index(dim)
    before, after = x.dims[:index], x.dims[index + 1 :]
    exact = dim.is_static and math.prod(extents) == dim.size
    raw = x.raw if exact else with_extent(x.raw, index, source.extent, math.prod(extents))
    raw = tf.reshape(raw, [*map(x.extent, before), *extents, *map(x.extent, after)])
    return x.with_axes(raw, [*before, *axes, *after]), dims


def _split_axes(source: Axis, into: Sequence[Dim | Axis | None], *, pad: bool) -> list[Axis]:
    given = [Axis.static(part) if isinstance(part, Dim) and part.is_static else part for part in into]
    known = [part for part in given if isinstance(part, Axis)]
    wanted = [-1 if part is None else part.dim if isinstance(part, Axis) else part for part in into]
    problem = f"cannot split {source.dim} into {wanted}"
    if source.dim.is_batch or len(given) - len(known) > 1:
        raise DimMismatchError(f"{problem}: the batch dim cannot be split, and only one size can be left open")
    if len(known) == len(given):
        if source.dim.is_static and all(axis.dim.is_static for axis in known):
            if (product := math.prod(axis.extent for axis in known)) != source.dim.size:
                raise DimMismatchError(f"{problem}: their product is {product}, not {source.dim.size}")
        else:
            total = functools.reduce(operator.mul, [axis.sizes() for axis in known])
            forbid(elementwise(tf.not_equal, total, source.sizes()), f"{problem}: the lengths do not fit")
        return known

    factor = math.prod(axis.dim.static_size for axis in known)
    if factor == 0 or (not pad and source.dim.is_static and source.dim.static_size % factor):
        raise DimMismatchError(f"{problem}: {source.dim.size} is not a multiple of {factor}")
    if not pad and not source.dim.is_static:
        forbid(source.sizes().map(lambda size: size % factor) > 0, f"{problem}: a length is no multiple of {factor}")
    rest = source.resized(lambda size: ceil_div(size, factor))
    name = next((part for part in given if isinstance(part, Dim)), None)
    if name is not None and not rest.dim.is_static:
        rest = dataclasses.replace(rest, dim=name)
    elif name is not None:
        rest = Axis.static(Dim(name.name, rest.dim.size, name.kind))
    return [part if isinstance(part, Axis) else rest for part in given]
