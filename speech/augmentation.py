"""Random changes to features in training."""

from dataclasses import dataclass

import numpy as np

from dimflow.engine.data.dataset import Arrays


@dataclass(frozen=True, kw_only=True)
class SpecAugment:
    """A dataset transform that zeroes stretches of bands and of frames in mean-normalised features."""

    band_masks: int = 2
    max_bands: int = 8
    time_masks: int = 2
    max_frames: int = 20
    max_time_share: float = 0.1  # of the utterance, for each mask, so that a short word survives

    def __call__(self, sequence: Arrays, rng: np.random.Generator) -> Arrays:
        if "data" not in sequence:
            return sequence
        features = sequence["data"].copy()
        frames, bands = features.shape
        for _ in range(self.band_masks):
            features[:, _stretch(bands, self.max_bands, rng)] = 0
        for _ in range(self.time_masks):
            features[_stretch(frames, min(self.max_frames, int(frames * self.max_time_share)), rng)] = 0
        return {**sequence, "data": features}


def _stretch(size: int, max_width: int, rng: np.random.Generator) -> slice:
    width = rng.integers(min(max_width, size) + 1)
    start = rng.integers(size - width + 1)
    return slice(start, start + width)
