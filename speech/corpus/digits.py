"""A synthetic corpus: connected digits spoken by eSpeak NG."""

import os
from collections.abc import Sequence

import numpy as np

from dimflow.common.files import StrPath
from dimflow.speech.audio import resample, write_audio
from dimflow.speech.corpus.model import Utterance
from dimflow.speech.espeak import Espeak

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
ACCENTS = ("en-us", "en", "en-gb-x-rp", "en-gb-scotland", "en-029")
SAMPLE_RATE = 16_000
_MAX_DIGITS = 6


def synthesize_digits(folder: StrPath, voices: Sequence[str], utterances_per_voice: int, seed: int) -> list[Utterance]:
    """Write FLAC files of 1 to 6 digits. `voices` are eSpeak variants; accent, tempo, pitch and noise are random."""
    rng = np.random.default_rng(seed)
    espeak = Espeak(seed)
    print(f"speaking with {espeak.description}")
    utterances = []
    for voice in voices:
        for number in range(utterances_per_voice):
            text = " ".join(rng.choice(DIGITS, rng.integers(1, _MAX_DIGITS + 1)))
            speech = espeak.speak(
                text,
                voice=f"{rng.choice(ACCENTS)}+{voice}",
                words_per_minute=int(rng.integers(140, 211)),
                pitch=int(rng.integers(30, 71)),
            )
            silence = rng.integers(SAMPLE_RATE // 20, SAMPLE_RATE // 5, size=2)
            samples = np.pad(resample(speech, espeak.sample_rate, SAMPLE_RATE), (silence[0], silence[1]))
            noise_level = np.sqrt(np.mean(samples**2)) * 10 ** (-rng.uniform(20, 40) / 20)
            noisy = samples + rng.normal(0, noise_level, len(samples))
            id_ = f"{voice}-{number:04d}"
            path = os.path.join(folder, f"{id_}.flac")
            write_audio(path, (0.7 * noisy / np.abs(noisy).max()).astype(np.float32), SAMPLE_RATE)
            utterances.append(Utterance(id_, path, text, speaker=voice))
    return utterances
