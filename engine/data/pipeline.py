"""The tf.data pipeline that reads and pads planned batches ahead of the step that needs them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dimflow.common.errors import InputError, describe_unknown
from dimflow.engine.data.dataset import Arrays, Dataset, Indices
from dimflow.engine.extern_data import Batch, DataSpec, ExternData, size_key

_PREFETCHED_BATCHES = 4
_MAX_PARALLEL_READS = 8


def check_dataset(dataset: Dataset, extern_data: ExternData, keys: Sequence[str]) -> None:
    """Make sure that the dataset has what the network reads."""
    if not len(dataset):
        raise InputError(f"{dataset.name}: the dataset has no sequences")
    for key in keys:
        if key not in dataset.streams:
            raise InputError(f"{dataset.name}: the network reads an {describe_unknown('key', key, dataset.streams)}")
        stream = dataset.streams[key]
        _fitted_shape(dataset, 0, key, (int(stream.lengths[0]), *stream.frame_shape), extern_data[key])


def _fitted_shape(dataset: Dataset, index: int, key: str, shape: tuple[Any, ...], spec: DataSpec) -> tuple[Any, ...]:
    """Files hold a key that has no time axis as a sequence of one frame."""
    fitted = shape[1:] if len(shape) == len(spec.dims) + 1 and shape[0] == 1 else shape
    if not tf.TensorShape(fitted).is_compatible_with([dim.size for dim in spec.dims]):
        raise InputError(
            f'{dataset.describe(index)}: "{key}" has the shape {list(shape)}, '
            f"but extern_data declares {list(spec.dims)}"
        )
    return fitted


def read_sequence(dataset: Dataset, extern_data: ExternData, keys: Sequence[str], index: int) -> Arrays:
    """The keys of one sequence, and their sizes along each axis that varies."""
    found, arrays = dataset.read_transformed(index, keys), {}
    for key in keys:
        spec, array = extern_data[key], np.asarray(found[key])
        if spec.sparse_dim is not None and array.dtype.kind == "f" and (array != np.floor(array)).any():
            raise InputError(f'{dataset.describe(index)}: "{key}" must hold labels, but they are not whole numbers')
        array = array.reshape(_fitted_shape(dataset, index, key, array.shape, spec))
        arrays[key] = array.astype(tf.as_dtype(spec.dtype).as_numpy_dtype, copy=False)
        for axis, dim in enumerate(spec.dims):
            if not dim.is_static:
                arrays[size_key(key, axis)] = np.array(array.shape[axis], np.int32)
    return arrays


class Reader:
    """Calls Python functions from tf.data, and keeps their exceptions, which TensorFlow would bury in its own."""

    def __init__(self) -> None:
        self._failures: list[Exception] = []

    def map(
        self, numbers: tf.data.Dataset, load: Callable[[int], Arrays], signature: Mapping[str, tf.TensorSpec]
    ) -> tf.data.Dataset:
        def load_flat(number: int) -> list[NDArray[Any]]:
            try:
                arrays = load(int(number))
            except Exception as error:
                self._failures.append(error)
                raise tf.errors.CancelledError(None, None, "reading failed") from None
            return [arrays[name] for name in signature]

        def read(number: tf.Tensor) -> Batch:
            values = tf.numpy_function(load_flat, [number], [spec.dtype for spec in signature.values()])
            pairs = zip(signature.items(), tf.nest.flatten(values), strict=True)
            return {name: tf.ensure_shape(value, spec.shape) for (name, spec), value in pairs}

        threads = min(max(tf.config.threading.get_inter_op_parallelism_threads(), 2), _MAX_PARALLEL_READS)
        options = tf.data.Options()
        options.autotune.enabled = False  # Its thread sleeps ever longer, and the end of an epoch would wait for it.
        elements = numbers.map(tf.autograph.experimental.do_not_convert(read), threads, deterministic=True)
        return elements.with_options(options)

    @contextmanager
    def own_errors(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError:
            if self._failures:
                raise self._failures[0] from None
            raise


def read_batches(
    dataset: Dataset, extern_data: ExternData, keys: Sequence[str], plan: Sequence[Indices]
) -> Iterator[tuple[Indices, Batch]]:
    """Yield each batch of `plan` with its arrays. Each key is padded to its own longest sequence."""
    signature, reader = extern_data.signature(keys), Reader()

    def load(number: int) -> Arrays:
        sequences = [read_sequence(dataset, extern_data, keys, index) for index in plan[number].tolist()]
        return {name: _padded([sequence[name] for sequence in sequences]) for name in signature}

    batches = reader.map(tf.data.Dataset.range(len(plan)), load, signature).prefetch(_PREFETCHED_BATCHES)
    with reader.own_errors():
        yield from zip(plan, batches, strict=True)


def _padded(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    if len(shapes := {array.shape for array in arrays}) == 1:
        return np.stack(arrays)
    batch = np.zeros((len(arrays), *map(max, zip(*shapes, strict=True))), arrays[0].dtype)
    for row, array in enumerate(arrays):
        batch[row][tuple(slice(size) for size in array.shape)] = array
    return batch


def take_rows(batch: Batch, rows: Indices) -> Batch:
    """Some sequences of a batch, with no more padding than they need."""
    taken = {name: np.asarray(values)[rows] for name, values in batch.items()}
    for key, values in taken.items():
        sizes = [taken.get(size_key(key, axis)) for axis in range(values.ndim - 1)]
        taken[key] = values[(slice(None), *(slice(None if each is None else each.max()) for each in sizes))]
    return {name: tf.constant(values) for name, values in taken.items()}
