"""Reading, writing and resampling audio. Samples are mono float32 between -1 and 1."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from dimflow.common.errors import InputError
from dimflow.common.files import StrPath, atomic_path

Samples = NDArray[np.float32]
AUDIO_EXTENSIONS = (".wav", ".flac", ".sph", ".ogg", ".opus", ".mp3", ".nist")
MAX_OVERSHOOT = 0.5  # seconds by which a segment may end after its audio, as in Kaldi


def read_audio(
    path: StrPath, sample_rate: float, *, start: float = 0.0, end: float | None = None, channel: int | None = None
) -> Samples:
    """Read from `start` to `end` seconds at `sample_rate`. Without a `channel`, all channels are averaged."""
    with _open(path) as file:
        first = round(start * file.samplerate)
        count = -1 if end is None else round(end * file.samplerate) - first
        seconds = file.frames / file.samplerate
        if not 0 <= first <= file.frames or (end is not None and not start <= end <= seconds + MAX_OVERSHOOT):
            raise InputError(f"{path}: cannot read from {start} s to {end} s of {seconds:.2f} s")
        if channel is not None and not 0 <= channel < file.channels:
            raise InputError(f"{path}: there is no channel {channel}; its {file.channels} channels count from 0")
        file.seek(first)
        samples = file.read(count, dtype="float32", always_2d=True)
    if not np.isfinite(samples).all():
        raise InputError(f"{path}: the audio holds samples that are not numbers")
    return resample(samples.mean(axis=1) if channel is None else samples[:, channel], file.samplerate, sample_rate)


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


@contextmanager
def _open(path: StrPath) -> Iterator[soundfile.SoundFile]:
    if not os.path.isfile(path):
        raise InputError(f"{path}: the audio file is missing")
    try:
        # With a descriptor, the format comes from the content, and the system's own error is not lost.
        with open(path, "rb") as stream, soundfile.SoundFile(stream.fileno(), closefd=False) as file:
            yield file
    except (OSError, soundfile.LibsndfileError) as error:
        cause = "the file is empty" if not os.path.getsize(path) else getattr(error, "error_string", error)
        raise InputError(f"{path}: cannot be read as audio: {cause}") from None
