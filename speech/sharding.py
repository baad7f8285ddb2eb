"""A share of a dataset, for one task of an array."""

import dataclasses
from collections.abc import Sequence

from dimflow.engine.data.dataset import Arrays, Dataset


class DatasetShard(Dataset):
    """Every `shards`-th sequence, which gives each shard long and short ones alike."""

    def __init__(self, whole: Dataset, shard: int, shards: int) -> None:
        super().__init__(whole.name)
        chosen, _ = whole.whole_pass("default").order(list(whole.streams), 1, "default")
        self._whole, self._indices = whole, chosen[shard::shards]
        self.tags = [whole.tags[index] for index in self._indices.tolist()]
        self.streams = {
            key: dataclasses.replace(stream, lengths=stream.lengths[self._indices])
            for key, stream in whole.streams.items()
        }

    def read(self, index: int, keys: Sequence[str]) -> Arrays:
        return self._whole.read_transformed(int(self._indices[index]), keys)

    def describe(self, index: int) -> str:
        return self._whole.describe(int(self._indices[index]))
