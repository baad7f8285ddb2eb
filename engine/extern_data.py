"""`extern_data`: what a network's inputs look like, and how a batch of plain arrays becomes dim-tagged tensors."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from dimflow.common.errors import ConfigError
from dimflow.common.options import check_options, choose
from dimflow.engine import ops
from dimflow.engine.dims import Dim, FeatureDim, SpatialDim, batch_dim
from dimflow.engine.tensor import Axis, Tensor

Batch = Mapping[str, tf.Tensor]  # The padded array of each key, and its lengths under `size_key`.


def size_key(key: str, axis: int = 0) -> str:
    """Where a batch holds the lengths of `key` along `axis`, counted without the batch axis."""
    return f"size:{key}:{axis}"


@dataclass(frozen=True)
class DataSpec:
    dims: tuple[Dim, ...]  # of one sequence, so without the batch dim
    dtype: str
    sparse_dim: Dim | None = None
    available_for_inference: bool = True

    @property
    def classes(self) -> Dim | None:
        """The vocabulary of labels, or the features of dense data."""
        return self.sparse_dim or next((dim for dim in reversed(self.dims) if dim.is_static), None)


class ExternData(Mapping[str, DataSpec]):
    def __init__(self, options: Mapping[str, Mapping[str, Any]]) -> None:
        self._specs = {}
        for key, entry in options.items():
            try:
                if not isinstance(entry, Mapping):
                    raise ConfigError(f'expected a dict such as {{"dim": 40}}, not {entry!r}')
                check_options(_parse_spec, entry)
                self._specs[key] = _parse_spec(key, **entry)
            except ConfigError as error:
                raise ConfigError(f'extern_data["{key}"]: {error}') from None

    def __getitem__(self, key: str) -> DataSpec:
        return self._specs[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._specs)

    def __len__(self) -> int:
        return len(self._specs)

    def spec(self, key: str) -> DataSpec:
        return choose("extern_data key", key, self._specs)

    def signature(self, keys: Iterable[str]) -> dict[str, tf.TensorSpec]:
        """The arrays of a batch, with every size left open that can vary, so that one trace serves all batches."""
        signature = {}
        for key in keys:
            dims = self.spec(key).dims
            signature[key] = tf.TensorSpec([None, *(dim.size for dim in dims)], self[key].dtype)
            for axis, dim in enumerate(dims):
                if not dim.is_static:
                    signature[size_key(key, axis)] = tf.TensorSpec([None], tf.int32)
        return signature

    def bind(self, batch: Batch) -> dict[str, Tensor]:
        """Tag the arrays of a batch. Keys that share a dim must agree in its lengths."""
        tensors: dict[str, Tensor] = {}
        first_use: dict[Dim, tuple[str, Axis]] = {}
        for key, spec in self.items():
            if key not in batch:
                continue
            lengths = {
                dim: Tensor(tf.cast(batch[size_key(key, axis)], tf.int32), (batch_dim,))
                for axis, dim in enumerate(spec.dims)
                if not dim.is_static
            }
            tensor = Tensor(batch[key], (batch_dim, *spec.dims), lengths, spec.sparse_dim).with_finite_padding()
            for dim in lengths:
                owner, axis = first_use.setdefault(dim, (key, tensor.axis(dim)))
                message = f'"{owner}" and "{key}" share the dim {dim}, but their lengths differ'
                tensor = ops.match_axis(tensor, dim, axis, message=message)
            tensors[key] = tensor
        return tensors


def _parse_spec(
    key: str,
    *,
    dim: int | None = None,
    shape: Sequence[int | None] | None = None,
    dim_tags: Sequence[Dim] | None = None,
    sparse: bool = False,
    sparse_dim: Dim | None = None,
    dtype: str | None = None,
    available_for_inference: bool | None = None,
) -> DataSpec:
    if sparse and sparse_dim is None:
        if dim is None:
            raise ConfigError('labels need the size of their vocabulary as "dim"')
        sparse_dim = FeatureDim(f"{key}:labels", dim)
    if dim_tags is not None:
        if not dim_tags or dim_tags[0] != batch_dim:
            raise ConfigError(f'"dim_tags" must start with batch_dim, but it is {list(dim_tags)}')
        dims = tuple(dim_tags[1:])
    elif shape is None and dim is None and sparse_dim is None:
        raise ConfigError('give "dim", "shape" or "dim_tags"')
    else:
        sizes = list(shape if shape is not None else [None] if sparse_dim else [None, dim])
        dims = tuple(_default_dim(key, sizes, axis, sparse=sparse_dim is not None) for axis in range(len(sizes)))
    inference = key == "data" if available_for_inference is None else available_for_inference
    spec = DataSpec(dims, dtype or ("int32" if sparse_dim else "float32"), sparse_dim, inference)
    if dim is not None and (spec.classes is None or spec.classes.size != dim):
        raise ConfigError(f'"dim" is {dim}, which contradicts the dims {list(dims)}')
    return spec


def _default_dim(key: str, sizes: list[int | None], axis: int, *, sparse: bool) -> Dim:
    prefix = "" if key == "data" else f"{key}:"
    if sizes[axis] is None and axis == sizes.index(None):
        return SpatialDim(f"{prefix}time")
    if not sparse and sizes[axis] is not None and all(size is None for size in sizes[axis + 1 :]):
        return FeatureDim(f"{prefix}feature", sizes[axis])
    return SpatialDim(f"{prefix}axis{axis}", sizes[axis])
