"""The dataset classes that a config can name."""

from typing import TypeVar

from dimflow.common.errors import ConfigError
from dimflow.common.options import construct
from dimflow.engine.data.dataset import Dataset

DatasetClass = TypeVar("DatasetClass", bound=type[Dataset])
DATASETS: dict[str, type[Dataset]] = {}


def register_dataset(dataset_class: DatasetClass) -> DatasetClass:
    """A class decorator that lets configs use the class by its name."""
    DATASETS[dataset_class.__name__] = dataset_class
    return dataset_class


def open_dataset(spec: object) -> Dataset:
    """Open `{"class": "HDFDataset", "files": [...]}` and its like, or what a function returns."""
    spec = spec() if callable(spec) else spec
    dataset = spec if isinstance(spec, Dataset) else construct("dataset", spec, DATASETS)
    if not isinstance(dataset, Dataset):
        raise ConfigError(f"{type(dataset).__name__} must derive from dimflow.engine.data.Dataset")
    return dataset
