"""What the engine needs of a dataset: tags and lengths up front, and any sequence on request."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Indices = NDArray[np.int64]
Transform = Callable[[Arrays, np.random.Generator], Arrays]  # changes a sequence, but not its lengths


@dataclass(frozen=True)
class Stream:
    """One key of a dataset."""

    lengths: NDArray[np.int64]  # of each sequence
    frame_shape: tuple[int, ...]  # () for labels


class Dataset(ABC):
    """Subclasses set `tags` and `streams`. `read` is called from several threads."""

    tags: Sequence[str]
    streams: Mapping[str, Stream]

    def __init__(self, name: str, *, seq_ordering: str = "default", transforms: Sequence[Transform] = ()) -> None:
        self.name, self.seq_ordering, self.transforms = name, seq_ordering, transforms

    def __len__(self) -> int:
        return len(self.tags)

    @abstractmethod
    def read(self, index: int, keys: Sequence[str]) -> Arrays: ...

    def describe(self, index: int) -> str:
        return f'{self.name}: sequence "{self.tags[index]}"'

    def describer(self, batch: Indices) -> Callable[[int], str]:
        """Names a sequence from its place in `batch`."""
        return lambda place: self.describe(int(batch[place]))

    def read_transformed(self, index: int, keys: Sequence[str], *, seed: int, epoch: int) -> Arrays:
        """Randomness depends on the seed, the epoch and the sequence, and so not on batches or threads."""
        arrays = self.read(index, keys)
        if self.transforms:
            rng = np.random.default_rng([seed, epoch, index])
            for transform in self.transforms:
                arrays = transform(arrays, rng)
        return arrays
