"""The dataset classes that a config can name."""

from collections.abc import Callable

from dimflow.common.options import construct
from dimflow.engine.data.dataset import Dataset
from dimflow.engine.data.hdf import HDFDataset

DATASETS: dict[str, Callable[..., Dataset]] = {"HDFDataset": HDFDataset}


def open_dataset(spec: object) -> Dataset:
    """Open `{"class": "HDFDataset", "files": [...]}` and its like."""
    return spec if isinstance(spec, Dataset) else construct("dataset", spec, DATASETS)
