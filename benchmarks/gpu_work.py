"""The work that all routes of gpu.py do, and how it is timed. This needs NumPy alone."""

import argparse
import json
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

FEATURES, DROPOUT, LEARNING_RATE, EPSILON = 80, 0.1, 1e-4, 1e-8


class Work(NamedTuple):
    blocks: int = 12
    width: int = 512
    heads: int = 8
    kernel: int = 31
    channels: int = 32  # of the two convolutions that each halve the frame rate
    vocabulary: int = 1024
    sequences: int = 32
    frames: int = 1600
    labels: int = 60
    steps: int = 100

    def batch(self) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(0)
        features = rng.standard_normal((self.sequences, self.frames, FEATURES), np.float32)
        return features, rng.integers(self.vocabulary, size=(self.sequences, self.labels), dtype=np.int32)


TINY = Work(blocks=1, width=16, heads=2, kernel=3, channels=2, vocabulary=8, sequences=2, frames=32, labels=3, steps=30)


def parser(description: str) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--tiny", dest="work", action="store_const", const=TINY, default=Work(), help="try it on a CPU")
    return result


def report(work: Work, step: Callable[[int], float], *, device: str, on_gpu: bool, parameters: int) -> None:
    """Print the result as JSON. As in a training, each step gets its batch from the host and gives back its loss."""
    if not on_gpu and work != TINY:
        raise SystemExit("there is no GPU; --tiny runs without one")
    started = time.perf_counter()
    first_loss, first_step = step(0), time.perf_counter() - started
    warm = 1 + work.steps // 10
    for number in range(1, warm):
        step(number)
    started = time.perf_counter()
    losses = [step(number) for number in range(warm, warm + work.steps)]
    rate = work.steps / (time.perf_counter() - started)
    if not losses[-1] < first_loss:
        raise SystemExit(f"the loss went from {first_loss} to {losses[-1]}, so the step does not train")
    result = {"device": device, "parameters": parameters, "rate": rate, "first_step": first_step}
    print(json.dumps(result | {"first_loss": first_loss, "last_loss": losses[-1]}))
