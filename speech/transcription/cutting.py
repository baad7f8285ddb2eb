"""Cutting a long recording at its pauses, into pieces like the utterances that a model has learnt from."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from dimflow.speech.audio import Samples

Levels = NDArray[np.float64]  # decibels, for each frame
Span = tuple[int, int]

# Lengths are in frames.
_FRAMES_PER_SECOND = 100
_SYLLABLE = 9
_NEIGHBOURHOOD = 301  # Speech is told from silence by the levels this near, since both may change over a recording.
_LONG_PAUSE = 100  # A longer one is left out, but for a margin on each side.
_MARGIN = 25
_PAUSE_LENGTHS = (5, 15, 45)  # A cut goes where the mean level is lowest over all of these.
_SHORTEST_PIECE = 50
_ABOVE_NOISE, _BELOW_PEAK = 4.0, 45.0  # decibels between which speech lies
_DIGITAL_SILENCE = 1e-12


def find_pieces(blocks: Iterable[Samples], sample_rate: int, max_seconds: float) -> list[Span]:
    """The first and the end sample of each piece.

    A recording of up to `max_seconds` stays whole. Silence and steady noise give no piece.
    """
    frame = max(sample_rate // _FRAMES_PER_SECOND, 1)
    levels, total = _measure(blocks, frame)
    if total <= max_seconds * sample_rate:
        return [] if _is_steady(levels) else [(0, total)]
    longest = int(max_seconds * sample_rate / frame)
    loudness = np.mean([_around(levels, length).mean(axis=1) for length in _PAUSE_LENGTHS], axis=0)
    spans = (span for stretch in _without_long_pauses(levels) for span in _split(stretch, loudness, longest))
    return [(a * frame, min(b * frame, total)) for a, b in spans if not _is_steady(levels[a:b])]


def cut(blocks: Iterable[Samples], spans: Iterable[Span]) -> Iterator[Samples]:
    """The samples of each of the ordered `spans`, holding no more than a block and a piece in memory."""
    rest, held, first = iter(blocks), np.zeros(0, np.float32), 0
    for start, end in spans:
        while first + len(held) < end and (block := next(rest, None)) is not None:
            spent = min(start - first, len(held))
            held, first = np.concatenate([held[spent:], block]), first + spent
        yield held[start - first : end - first]


def _measure(blocks: Iterable[Samples], frame: int) -> tuple[Levels, int]:
    powers, total, rest = [np.zeros(0)], 0, np.zeros(0, np.float32)
    for block in blocks:
        total += len(block)
        samples = np.concatenate([rest, block])
        whole, rest = np.split(samples, [len(samples) - len(samples) % frame])
        powers.append(whole.reshape(-1, frame).var(axis=1, dtype=np.float64))
    if len(rest):
        powers.append(rest[None].var(axis=1, dtype=np.float64))
    return 10 * np.log10(np.concatenate(powers) + _DIGITAL_SILENCE), total


def _around(values: Levels, length: int) -> Levels:
    """[frames, length]: the values around each frame, for an odd `length`."""
    return sliding_window_view(np.pad(values, length // 2, "reflect"), length)


def _is_steady(levels: Levels) -> bool:
    if len(levels) < _SHORTEST_PIECE:  # One word that was cut out tightly may be as even as noise.
        return bool(np.all(levels < 10 * np.log10(2 * _DIGITAL_SILENCE)))
    return bool(np.ptp(_around(levels[:-1], _SYLLABLE).mean(axis=1)) < _ABOVE_NOISE)


def _without_long_pauses(levels: Levels) -> list[Span]:
    smooth = _around(levels, _SYLLABLE).mean(axis=1)
    near = _around(smooth, _NEIGHBOURHOOD)
    speech = np.flatnonzero(smooth > np.maximum(near.min(axis=1) + _ABOVE_NOISE, near.max(axis=1) - _BELOW_PEAK))
    runs = np.split(speech, np.flatnonzero(np.diff(speech) > _LONG_PAUSE) + 1) if len(speech) else []
    return [(max(int(run[0]) - _MARGIN, 0), min(int(run[-1]) + 1 + _MARGIN, len(levels))) for run in runs]


def _split(span: Span, loudness: Levels, longest: int) -> Iterator[Span]:
    """Cut at the quietest place, and so on, until no piece is too long."""
    waiting, shortest = [span], min(_SHORTEST_PIECE, longest // 3)
    while waiting:
        start, end = waiting.pop()
        if end - start <= longest:
            yield start, end
        else:
            middle = start + shortest + int(loudness[start + shortest : end - shortest].argmin())
            waiting += [(middle, end), (start, middle)]
