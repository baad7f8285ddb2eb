"""Spectra of sampled signals."""

import numpy as np
import tensorflow as tf

from dimflow.engine.dims import Dim
from dimflow.engine.errors import DimMismatchError
from dimflow.engine.ops.dense import linear
from dimflow.engine.ops.rows import Rows
from dimflow.engine.ops.upsampling import Upsampling
from dimflow.engine.ops.windows import unfold
from dimflow.engine.tensor import Axis, Tensor


def stft(x: Tensor, time: Dim, *, frame_size: int, frame_shift: int, fft_size: int, bins: Dim) -> tuple[Tensor, Dim]:
    """The complex spectrum of each whole frame, under TensorFlow's Hann window."""
    _check_bins(bins, fft_size)
    taps = Dim("taps", frame_size)
    frames, frame_time = unfold(x, time, taps, stride=frame_shift)
    rows = Rows([frames], [taps])
    raw = tf.pad(rows.flatten(frames, taps) * tf.signal.hann_window(frame_size), [[0, 1], [0, 0]])  # never no rows
    return rows.restore(tf.signal.rfft(raw, [fft_size])[:-1], [Axis.static(bins)]), frame_time


def istft(x: Tensor, time: Dim, *, frame_size: int, frame_shift: int, fft_size: int, bins: Dim) -> tuple[Tensor, Dim]:
    """The signal whose `stft` is `x`, wherever all overlapping frames exist."""
    _check_bins(bins, fft_size)
    x = x.cast(tf.complex64).fill_padding(time, 0)
    rows, samples = (
        Rows([x], [time, bins]),
        x.axis(time).resized(Upsampling(time, frame_size, frame_shift, "valid").count),
    )
    window = tf.signal.inverse_stft_window_fn(frame_shift)
    spectra = tf.pad(rows.flatten(x, time, bins), [[0, 0], [0, 2], [0, 0]])
    raw = tf.signal.inverse_stft(spectra, frame_size, frame_shift, fft_size, window)
    return rows.restore(raw[:, : samples.extent], [samples]), samples.dim


def mel_filterbank(
    x: Tensor, *, bins: Dim, bands: Dim, sample_rate: float, fft_size: int, low: float = 0, high: float | None = None
) -> Tensor:
    """Sum the bins under triangles that are straight in hertz, with corners evenly spaced on the mel scale."""
    _check_bins(bins, fft_size)
    first, last = np.log1p(np.array([low, high or sample_rate / 2]) / 700)
    corners = 700 * np.expm1(np.linspace(first, last, bands.static_size + 2))
    frequencies = np.fft.rfftfreq(fft_size, 1 / sample_rate)
    triangles = [np.interp(frequencies, corners[band : band + 3], [0, 1, 0]) for band in range(bands.static_size)]
    return linear(x, tf.constant(np.transpose(triangles), x.dtype), in_dim=bins, out_dim=bands)


def _check_bins(bins: Dim, fft_size: int) -> None:
    if bins.size != fft_size // 2 + 1:
        raise DimMismatchError(f"an FFT of size {fft_size} has {fft_size // 2 + 1} bins, which does not fit {bins}")
