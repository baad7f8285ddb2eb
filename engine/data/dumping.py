"""Writing what `hdf_dump` layers emit."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dimflow.common.errors import ConfigError
from dimflow.engine.data.dataset import Arrays
from dimflow.engine.data.hdf import StreamFormat, hdf_writer
from dimflow.engine.dims import Dim, batch_dim
from dimflow.engine.network import Emission
from dimflow.engine.tensor import Tensor


class Dumps(ExitStack):
    """The files of one epoch, which appear when the block succeeds.

    With `dump_per_run`, the name is a function of `dataset_name` and `epoch`, or has them as fields in braces.
    """

    def __init__(self, epoch: int) -> None:
        super().__init__()
        self._epoch = epoch
        self._writers: dict[str, tuple[str, Callable[[str, Arrays], None]]] = {}

    def add(self, emissions: Mapping[str, Emission], tags: Sequence[str], dataset_name: str) -> None:
        """Write one batch, whose tensors have been computed."""
        for layer, emission in emissions.items():
            path = dump_path(layer, emission.options, dataset_name, self._epoch)
            formats = {key: _format(tensor) for key, tensor in emission.tensors.items()}
            formats["data"] = replace(formats["data"], labels=emission.options.get("labels") or ())
            rows = {key: _sequences(tensor, len(tags)) for key, tensor in emission.tensors.items()}
            arrays = {key: [_frames(row, formats[key]) for row in rows[key]] for key in rows}
            if len(_time_dims(emission.tensors["data"])) > 1:  # They are flattened into one, as in RETURNN.
                formats["sizes"] = StreamFormat(1, sparse=True)
                arrays["sizes"] = [
                    np.array(row.shape[: len(_time_dims(emission.tensors["data"]))]) for row in rows["data"]
                ]
            if path not in self._writers:
                self._writers[path] = layer, self.enter_context(hdf_writer(path, formats))
            owner, write = self._writers[path]
            if owner != layer:
                raise ConfigError(f'the layers "{owner}" and "{layer}" both dump to {path}')
            for row, tag in enumerate(tags):
                write(tag, {key: each[row] for key, each in arrays.items()})


def dump_path(layer: str, options: Mapping[str, Any], dataset_name: str, epoch: int) -> str:
    filename, run = options["filename"], {"dataset_name": dataset_name, "epoch": epoch}
    if callable(filename):
        return str(filename(**run))
    try:
        return str(os.fspath(filename).format_map(run) if options.get("dump_per_run") else os.fspath(filename))
    except (KeyError, ValueError, IndexError):
        raise ConfigError(
            f'layer "{layer}": {filename} may only have the fields {{dataset_name}} and {{epoch}}'
        ) from None


def _features(x: Tensor) -> Dim | None:
    return None if x.sparse_dim else next((dim for dim in reversed(x.dims) if dim.is_static), None)


def _time_dims(x: Tensor) -> list[Dim]:
    return [dim for dim in x.dims if dim not in (batch_dim, _features(x))]


def _format(x: Tensor) -> StreamFormat:
    if features := _features(x):
        return StreamFormat(features.static_size)
    return StreamFormat(x.sparse_dim.static_size if x.sparse_dim else 1, sparse=not x.dtype.is_floating)


def _sequences(x: Tensor, count: int) -> list[NDArray[Any]]:
    """Each sequence without its padding."""
    times, features = _time_dims(x), _features(x)
    padded = np.asarray(x.arranged([batch_dim, *times, *([features] if features else [])]))
    padded = np.broadcast_to(padded, (count, *padded.shape[1:]))
    if ragged := [dim for dim, lengths in x.lengths.items() if set(lengths.dims) - {batch_dim}]:
        raise ConfigError(f"hdf_dump cannot write {x}, because the lengths of {ragged[0]} vary within a sequence")
    sizes = [np.broadcast_to(x.axis(dim).sizes().raw, count) for dim in times]
    return [padded[row][tuple(slice(each[row]) for each in sizes)] for row in range(count)]


def _frames(sequence: NDArray[Any], stream: StreamFormat) -> NDArray[Any]:
    return sequence.reshape(-1) if stream.sparse else sequence.reshape(-1, stream.dim)
