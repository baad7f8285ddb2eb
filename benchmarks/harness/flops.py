"""The useful floating-point operations of the benchmarks' models.

A multiply-add of a matrix product or a convolution counts as two, and nothing else counts. Each sequence counts at its
own length, so work on padding is not useful. Training is three times the forward pass, less the gradient of the input.
"""

from collections.abc import Iterable

FEATURES, CTC_CLASSES, UNITS = 80, 40, 256


def _shortened(frames: int, factor: int) -> int:
    return -(-frames // factor)


def _training(forward: int, first_layer: int) -> int:
    return 2 * (3 * forward - first_layer)


def _blstm_stack(lengths: Iterable[int]) -> int:
    inputs = (FEATURES, 2 * UNITS, 2 * UNITS)
    return sum(frames * 2 * (size + UNITS) * 4 * UNITS for frames, size in zip(lengths, inputs, strict=True))


def conformer_training(frames: int) -> int:
    width, blocks, kernel, channels = 144, 4, 15, 32
    half, quarter = _shortened(frames, 2), _shortened(frames, 4)
    first = half * FEATURES // 2 * 9 * channels
    subsampling = FEATURES // 4 * channels * (9 * channels + width)
    feed_forward, attention = 8 * width**2, 4 * width**2 + 2 * quarter * width
    block = 2 * feed_forward + attention + 3 * width**2 + kernel * width
    return _training(first + quarter * (subsampling + blocks * block + width * CTC_CLASSES), first)


def blstm_training(frames: int) -> int:
    lengths = [_shortened(frames, factor) for factor in (1, 2, 4)]
    return _training(_blstm_stack(lengths) + lengths[-1] * 2 * UNITS * CTC_CLASSES, frames * 2 * FEATURES * 4 * UNITS)


def attention_search(frames: int, steps: int) -> int:
    beam, labels, embedding, state, keys, readout, values = 12, 1000, 256, 512, 512, 1024, 2 * UNITS
    lengths = [_shortened(frames, factor) for factor in (1, 3, 6)]
    encoder = _blstm_stack(lengths) + lengths[-1] * values * (keys + 1)
    step = (embedding + values + state) * (4 * state + readout) + state * keys + readout // 2 * labels
    attention = lengths[-1] * (2 * keys + values)  # the feedback, the energy and the context
    return 2 * (encoder + beam * steps * (step + attention))
