"""Dataset transforms that make log-mel features sound like another speaker or microphone. Lengths stay as they are."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dimflow.engine.data.dataset import Arrays
from dimflow.speech.features import Frames


@dataclass(frozen=True, kw_only=True)
class Warp:
    """Smooth random changes. Each size is a standard deviation, and 0 turns that change off."""

    bands: float = 0.6  # how far formants move, in bands
    tempo: float = 0.2  # of the logarithm of the local speaking rate
    gain: float = 0.4  # of the level of the whole utterance, in the features' unit
    colour: float = 0.3  # of the level of each part of the spectrum

    def __call__(self, sequence: Arrays, rng: np.random.Generator) -> Arrays:
        features = sequence["data"]
        frames, bands = features.shape
        if frames < 2:
            return sequence
        progress = np.cumsum(np.exp(_curve(frames, frames // 25 + 2, self.tempo, rng)))
        features = _rows_at(features, (progress - progress[0]) / (progress[-1] - progress[0]) * (frames - 1))
        features = _rows_at(features.T, np.arange(bands) + _curve(bands, 4, self.bands, rng)).T
        offset = rng.normal(0, self.gain) + _curve(bands, 5, self.colour, rng)
        return {**sequence, "data": features + offset.astype(np.float32)}


def _curve(size: int, knots: int, deviation: float, rng: np.random.Generator) -> NDArray[np.float64]:
    return np.interp(np.linspace(0, knots - 1, size), np.arange(knots), rng.normal(0, deviation, knots))


def _rows_at(rows: Frames, positions: NDArray[np.float64]) -> Frames:
    """Interpolate between neighbouring rows."""
    positions = np.clip(positions, 0, len(rows) - 1)
    below = positions.astype(int)
    share = (positions - below).astype(np.float32)[:, None]
    return np.asarray(rows[below] * (1 - share) + rows[np.minimum(below + 1, len(rows) - 1)] * share)
