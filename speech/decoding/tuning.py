"""Choosing the scales of a search on a dev set."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from dimflow.common.errors import ConfigError
from dimflow.speech.decoding.search import Scales


def tune_scales(
    error_rate: Callable[[Scales], float], lm: Sequence[float], prior: Sequence[float], blank_penalty: Sequence[float]
) -> tuple[Scales, dict[Scales, float]]:
    """The best point of the grid, and the rate at each. Of equal points, that with the best neighbours wins."""
    axes = [sorted(set(values)) for values in (lm, prior, blank_penalty)]
    if not all(axes):
        raise ConfigError("give at least one value for each scale")
    grid = [Scales(lm=a, prior=b, blank_penalty=c) for a, b, c in itertools.product(*axes)]
    rates = np.reshape([error_rate(scales) for scales in grid], [len(axis) for axis in axes])
    around = np.lib.stride_tricks.sliding_window_view(np.pad(rates, 1, "edge"), (3, 3, 3)).mean(axis=(3, 4, 5))
    return grid[np.lexsort((around.ravel(), rates.ravel()))[0]], dict(zip(grid, rates.ravel().tolist(), strict=True))
