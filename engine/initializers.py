"""The first values of parameters."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dimflow.common.options import choose

Initializer = Callable[[tuple[int, ...], np.random.Generator], NDArray[np.floating]]
InitSpec = str | float


def parse_initializer(spec: InitSpec) -> Initializer:
    """A number stands for that constant, a string for one of the named schemes."""
    if isinstance(spec, int | float):
        return lambda shape, rng: np.full(shape, spec, np.float32)
    return choose("initializer", spec, _NAMED)


def _variance_scaling(
    shape: tuple[int, ...], rng: np.random.Generator, *, scale: float, average_fans: bool
) -> NDArray[np.floating]:
    receptive_field = math.prod(shape[:-2])
    fan_in, fan_out = (1, 1, *shape)[-2:] if len(shape) != 1 else shape * 2
    fan = receptive_field * ((fan_in + fan_out) / 2 if average_fans else fan_in)
    limit = math.sqrt(3 * scale / max(fan, 1))
    return rng.uniform(-limit, limit, shape)


_NAMED: dict[str, Initializer] = {
    "glorot_uniform": partial(_variance_scaling, scale=1, average_fans=True),
    "he_uniform": partial(_variance_scaling, scale=2, average_fans=False),
    "lecun_uniform": partial(_variance_scaling, scale=1, average_fans=False),
    "ones": parse_initializer(1),
    "zeros": parse_initializer(0),
}
