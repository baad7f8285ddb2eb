"""Reading, writing and resampling audio. Samples are mono float32 between -1 and 1."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import soundfile
import soxr
from numpy.typing import ArrayLike, NDArray

from dimflow.common.errors import InputError
from dimflow.common.files import StrPath, atomic_path
from dimflow.common.options import require_number

Samples = NDArray[np.float32]
AUDIO_EXTENSIONS = (".wav", ".flac", ".sph", ".ogg", ".opus", ".mp3", ".nist")
MAX_OVERSHOOT = 0.5  # seconds by which a segment may end after its audio, as in Kaldi
MIN_SAMPLE_RATE, MAX_ARRAY_CHANNELS = 1000, 64  # These catch a rate in kHz, and features in place of samples.
_MAX_PEAK = 16  # Mixing and filters overshoot ±1 a little; unscaled integers, by far.
_UNKNOWN_FORMAT = 1  # libsndfile's error code
_BLOCK = 1 << 19  # samples


def read_audio(
    path: StrPath, sample_rate: float, *, start: float = 0.0, end: float | None = None, channel: int | None = None
) -> Samples:
    """Read from `start` to `end` seconds at `sample_rate`. Without a `channel`, all channels are averaged."""
    with _open(path) as file:
        count = _seek(file, path, start, end, channel)
        samples = file.read(count, dtype="float32", always_2d=True)
    return resample(_mono(samples, path, channel), file.samplerate, sample_rate)


def stream_audio(
    path: StrPath, sample_rate: float, *, start: float = 0.0, end: float | None = None, channel: int | None = None
) -> Iterator[Samples]:
    """What `read_audio` gives, in blocks, for a recording that need not fit into memory."""
    with _open(path) as file:
        size = math.ceil(_BLOCK / max(file.channels, sample_rate / file.samplerate))

        def blocks(left: int) -> Iterator[Samples]:
            while len(block := file.read(min(left, size), dtype="float32", always_2d=True)):
                left -= len(block)
                yield _mono(block, path, channel)

        yield from _resample_blocks(blocks(_seek(file, path, start, end, channel)), file.samplerate, sample_rate)


def audio_array(array: ArrayLike) -> NDArray[Any]:
    """[samples, channels] from that, [samples] or [channels, samples]. They are floats within ±1, int16 or int32."""
    expected = "audio is one path, or floats, int16 or int32 of [samples] or [samples, channels]"
    try:
        samples = np.asarray(array)
    except ValueError:
        raise InputError(f"{expected}, not rows of different lengths") from None
    if samples.ndim not in (1, 2) or not (samples.dtype.kind == "f" or samples.dtype.str[1:] in ("i2", "i4")):
        raise InputError(f"{expected}, not {samples.dtype} of {list(samples.shape)}")
    if samples.ndim == 1 or not samples.size:
        samples = samples.reshape(-1, 1)
    elif min(samples.shape) > MAX_ARRAY_CHANNELS:
        raise InputError(f"an array of {list(samples.shape)} has more than {MAX_ARRAY_CHANNELS} channels")
    elif len(samples) < samples.shape[1]:
        samples = samples.T
    if samples.dtype.kind == "f" and (peak := max(samples.max(initial=0), -samples.min(initial=0))) > _MAX_PEAK:
        raise InputError(f"the array reaches {peak:g}, but floats lie within ±1; divide 16-bit values by 32768")
    return samples


def stream_array(samples: NDArray[Any], own_rate: float, sample_rate: float) -> Iterator[Samples]:
    """Like `stream_audio`, for what `audio_array` gives."""
    require_number("sample_rate", own_rate, MIN_SAMPLE_RATE)
    scale = np.float32(1 if samples.dtype.kind == "f" else -np.iinfo(samples.dtype).min)
    blocks = (samples[first : first + _BLOCK].astype(np.float32) / scale for first in range(0, len(samples), _BLOCK))
    return _resample_blocks((_mono(block, "the array", None) for block in blocks), own_rate, sample_rate)


class AudioInfo(NamedTuple):
    sample_rate: int
    channels: int
    seconds: float


def audio_info(path: StrPath) -> AudioInfo:
    """What the header says."""
    with _open(path) as file:
        return AudioInfo(file.samplerate, file.channels, file.frames / file.samplerate)


def audio_duration(path: StrPath) -> float:
    return audio_info(path).seconds


def write_audio(path: StrPath, samples: Samples, sample_rate: int) -> None:
    """Write 16-bit samples in the format that the extension names."""
    with atomic_path(path, durable=False) as scratch:
        soundfile.write(scratch, np.clip(samples, -1, 1), sample_rate, "PCM_16", format=os.path.splitext(path)[1][1:])


def resample(samples: Samples, old_rate: float, new_rate: float) -> Samples:
    return samples if old_rate == new_rate else np.asarray(soxr.resample(samples, old_rate, new_rate), np.float32)


def _resample_blocks(blocks: Iterator[Samples], old_rate: float, new_rate: float) -> Iterator[Samples]:
    if old_rate == new_rate:
        yield from blocks
    else:
        stream = soxr.ResampleStream(old_rate, new_rate, 1)
        yield from map(stream.resample_chunk, blocks)
        yield stream.resample_chunk(np.zeros(0, np.float32), last=True)


def _seek(file: soundfile.SoundFile, path: StrPath, start: float, end: float | None, channel: int | None) -> int:
    """Go to `start`, and return the number of samples up to `end`."""
    first, seconds = round(start * file.samplerate), file.frames / file.samplerate
    if not 0 <= first <= file.frames or (end is not None and not start <= end <= seconds + MAX_OVERSHOOT):
        raise InputError(f"{path}: cannot read from {start} s to {end} s of {seconds:.2f} s")
    if channel is not None and not 0 <= channel < file.channels:
        raise InputError(f"{path}: there is no channel {channel}; its {file.channels} channels count from 0")
    file.seek(first)
    return int((file.frames if end is None else min(round(end * file.samplerate), file.frames)) - first)


def _mono(samples: Samples, name: StrPath, channel: int | None) -> Samples:
    if not np.isfinite(samples).all():
        raise InputError(f"{name}: the audio holds samples that are not numbers")
    return np.asarray(samples.mean(axis=1) if channel is None else samples[:, channel])


class _SoundFile(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """soundfile seeks after each read where it can, and an MP3 decoder then garbles the samples that follow."""
        return self.format != "MP3" and bool(super().seekable())


@contextmanager
def _open(path: StrPath) -> Iterator[soundfile.SoundFile]:
    if not os.path.isfile(path):
        if os.path.isdir(path):
            raise InputError(f"{path}: a folder, where an audio file was expected")
        if os.path.exists(path):
            raise InputError(f"{path}: audio must be a plain file, not a pipe or a device")
        raise InputError(f"{path}: the audio file is missing")
    try:
        # With a descriptor, the format comes from the content, and the system's own error is not lost.
        with open(path, "rb") as stream, _SoundFile(stream.fileno(), closefd=False) as file:
            yield file
    except (OSError, soundfile.LibsndfileError) as error:
        cause = getattr(error, "error_string", None) or getattr(error, "strerror", error)
        if not os.path.getsize(path):
            cause = "the file is empty"
        elif getattr(error, "code", None) == _UNKNOWN_FORMAT:
            cause = f"{cause} Convert it to WAV, FLAC, Ogg or MP3"
        raise InputError(f"{path}: cannot be read as audio: {cause}") from None
