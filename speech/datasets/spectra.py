"""RETURNN's spectral features, which it computes with librosa: centred Hann windows and Slaney's mel scale."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_LINEAR_BELOW_HZ, _HZ_PER_MEL, _LOG_STEP = 1000.0, 200 / 3, np.log(6.4) / 27


def _windows(audio: Array, sample_rate: int, window_len: float, step_len: float, center: bool) -> Array:
    size = int(window_len * sample_rate)
    padded = np.pad(audio, size // 2 * center)
    if len(padded) < size:
        return np.zeros((0, size))
    return np.lib.stride_tricks.sliding_window_view(padded, size)[:: int(step_len * sample_rate)]


def _mel_energies(windows: Array, sample_rate: int, bands: int, fmin: float = 0, fmax: float | None = None) -> Array:
    size = windows.shape[1]
    power = np.abs(np.fft.rfft(windows * np.hanning(size + 1)[:-1])) ** 2
    return np.asarray(power @ _mel_filters(sample_rate, size, bands, fmin, fmax or sample_rate / 2))


@functools.cache
def _mel_filters(sample_rate: int, size: int, bands: int, fmin: float, fmax: float) -> Array:
    """[frequencies, bands]: triangles of equal area."""
    knee = _LINEAR_BELOW_HZ / _HZ_PER_MEL
    low, high = (
        hz / _HZ_PER_MEL if hz < _LINEAR_BELOW_HZ else knee + np.log(hz / _LINEAR_BELOW_HZ) / _LOG_STEP
        for hz in (fmin, fmax)
    )
    mels = np.linspace(low, high, bands + 2)
    corners = np.where(mels < knee, mels * _HZ_PER_MEL, _LINEAR_BELOW_HZ * np.exp((mels - knee) * _LOG_STEP))
    frequencies = np.fft.rfftfreq(size, 1 / sample_rate)
    triangles = [np.interp(frequencies, corners[band : band + 3], [0, 1, 0]) for band in range(bands)]
    return np.asarray(np.stack(triangles, axis=1) * 2 / (corners[2:] - corners[:-2]))


def log_mel_filterbank(
    *, audio: Array, sample_rate: int, window_len: float, step_len: float, num_feature_filters: int
) -> Array:
    windows = _windows(audio, sample_rate, window_len, step_len, center=True)
    return np.asarray(np.log(np.maximum(_mel_energies(windows, sample_rate, num_feature_filters), 1e-3)))


def db_mel_filterbank(
    *,
    audio: Array,
    sample_rate: int,
    window_len: float,
    step_len: float,
    num_feature_filters: int,
    fmin: float = 0,
    fmax: float | None = None,
    min_amp: float = 1e-10,
    center: bool = True,
) -> Array:
    windows = _windows(audio, sample_rate, window_len, step_len, center)
    return np.asarray(
        20 * np.log10(np.maximum(_mel_energies(windows, sample_rate, num_feature_filters, fmin, fmax), min_amp))
    )


def mfcc(
    *,
    audio: Array,
    sample_rate: int,
    window_len: float,
    step_len: float,
    num_feature_filters: int,
    n_mels: int = 128,
    fmin: float = 0,
    fmax: float | None = None,
    center: bool = True,
) -> Array:
    """The window's root mean square stands in place of the first coefficient."""
    windows = _windows(audio, sample_rate, window_len, step_len, center)
    decibels = 10 * np.log10(np.maximum(_mel_energies(windows, sample_rate, n_mels, fmin, fmax), 1e-10))
    decibels = np.maximum(decibels, decibels.max(initial=-np.inf) - 80)
    cosines = np.cos(np.pi / n_mels * np.outer(np.arange(n_mels) + 0.5, np.arange(1, num_feature_filters)))
    return np.column_stack([np.sqrt(np.mean(windows**2, axis=1)), decibels @ cosines * np.sqrt(2 / n_mels)])


SPECTRAL_FEATURES: dict[str, Callable[..., Array]] = {
    "mfcc": mfcc,
    "log_mel_filterbank": log_mel_filterbank,
    "db_mel_filterbank": db_mel_filterbank,
}
