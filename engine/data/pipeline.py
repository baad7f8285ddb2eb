"""The tf.data pipeline that reads and pads planned batches ahead of the step that needs them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dimflow.common.errors import InputError, describe_unknown
from dimflow.engine.data.dataset import Dataset, Indices
from dimflow.engine.extern_data import Batch, ExternData, size_key

_PARALLEL_READS = 2
_PREFETCHED_BATCHES = 4


def check_dataset(dataset: Dataset, extern_data: ExternData, keys: Sequence[str]) -> None:
    """Make sure that the dataset has what the network reads."""
    if not len(dataset):
        raise InputError(f"{dataset.name}: the dataset has no sequences")
    for key in keys:
        if key not in dataset.streams:
            raise InputError(f"{dataset.name}: the network reads an {describe_unknown('key', key, dataset.streams)}")
        found, dims = [None, *dataset.streams[key].frame_shape], extern_data[key].dims
        if found != [dim.size for dim in dims]:
            raise InputError(f'{dataset.name}: "{key}" has the shape {found}, but extern_data declares {list(dims)}')


def read_batches(
    dataset: Dataset,
    extern_data: ExternData,
    keys: Sequence[str],
    plan: Sequence[Indices],
    *,
    seed: int = 0,
    epoch: int = 1,
) -> Iterator[tuple[Indices, Batch]]:
    """Yield each batch of `plan` with its arrays. Each key is padded to its own longest sequence."""
    signature = extern_data.signature(keys)
    failures: list[Exception] = []

    def load(number: int) -> list[NDArray[Any]]:
        try:
            sequences = [
                dataset.read_transformed(index, keys, seed=seed, epoch=epoch) for index in plan[number].tolist()
            ]
            arrays = {key: _padded([sequence[key] for sequence in sequences], extern_data[key].dtype) for key in keys}
        except Exception as error:
            failures.append(error)
            raise
        arrays |= {size_key(key): np.array([len(sequence[key]) for sequence in sequences], np.int32) for key in keys}
        return [arrays[name] for name in signature]

    def read(number: tf.Tensor) -> Batch:
        values = tf.numpy_function(load, [number], [spec.dtype for spec in signature.values()])
        return dict(zip(signature, values, strict=True))

    pipeline = tf.data.Dataset.range(len(plan))
    pipeline = pipeline.map(tf.autograph.experimental.do_not_convert(read), _PARALLEL_READS, deterministic=True)
    options = tf.data.Options()
    options.autotune.enabled = False  # Its thread sleeps ever longer, and the end of an epoch would wait for it.
    try:
        yield from zip(plan, pipeline.prefetch(_PREFETCHED_BATCHES).with_options(options), strict=True)
    except tf.errors.OpError:
        if failures:  # TensorFlow would bury the message in a trace of its own.
            raise failures[0] from None
        raise


def _padded(sequences: Sequence[NDArray[Any]], dtype: str) -> NDArray[Any]:
    batch = np.zeros((len(sequences), max(map(len, sequences)), *sequences[0].shape[1:]), dtype)
    for row, sequence in zip(batch, sequences, strict=True):
        row[: len(sequence)] = sequence
    return batch
