"""Datasets of audio and text. Importing this package registers them with the engine."""

from dimflow.speech.datasets.audio import AudioDataset
from dimflow.speech.datasets.ogg_zip import OggZipDataset
from dimflow.speech.datasets.text import LmDataset, TextDataset

__all__ = ["AudioDataset", "LmDataset", "OggZipDataset", "TextDataset"]
