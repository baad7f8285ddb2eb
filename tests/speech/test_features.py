import kaldi_native_fbank
import numpy as np
import pytest
import soundfile

from dimflow.common.errors import InputError
from dimflow.speech.audio import read_audio
from dimflow.speech.augmentation import SpecAugment
from dimflow.speech.features import LogMel
from dimflow.speech.warping import Noise, Warp


def kaldi_fbank(samples, features):
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.frame_opts.samp_freq = 0, features.sample_rate
    options.mel_opts.num_bins = features.num_bands
    bank = kaldi_native_fbank.OnlineFbank(options)
    bank.accept_waveform(features.sample_rate, (samples * 32768).tolist())
    bank.input_finished()
    return np.reshape([bank.get_frame(number) for number in range(bank.num_frames_ready)], (-1, features.num_bands))


def tone(rate, seconds=0.5):
    return (0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)).astype(np.float32)


@pytest.mark.parametrize(("bands", "rate"), [(40, 16_000), (80, 16_000), (23, 8_000)])
@pytest.mark.parametrize("count", [0, 399, 400, 8_000])
def test_log_mel_equals_kaldis(bands, rate, count):
    samples = np.random.default_rng(0).normal(0, 0.1, count).astype(np.float32)
    features = LogMel(num_bands=bands, sample_rate=rate, normalization="none")
    np.testing.assert_allclose(features(samples), kaldi_fbank(samples, features), atol=1e-3)


def test_log_mel_equals_kaldis_on_speech(an4_folder):
    samples = read_audio(min(an4_folder.glob("wav/an4_clstk/*/*")), 16_000)
    expected = kaldi_fbank(samples, LogMel())
    np.testing.assert_allclose(LogMel()(samples), expected - expected.mean(axis=0), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "rate", "channels"), [("a.wav", 16_000, 1), ("a.flac", 44_100, 2), ("a.nist", 8_000, 1)]
)
def test_audio_comes_as_mono_at_the_wanted_rate(tmp_path, name, rate, channels):
    soundfile.write(tmp_path / name, np.tile(tone(rate)[:, None], channels), rate)
    np.testing.assert_allclose(read_audio(tmp_path / name, 16_000)[500:-500], tone(16_000)[500:-500], atol=1e-3)


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "is missing"), (b"", "is empty"), (b"text" * 99, "cannot be read")]
)
def test_bad_audio_is_named(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(InputError, match=rf"bad\.wav: .*{cause}"):
        read_audio(tmp_path / "bad.wav", 16_000)


def test_spec_augment_masks_a_copy_within_its_limits():
    sequence = {"data": np.ones((100, 40), np.float32)}
    masked = SpecAugment()(sequence, np.random.default_rng(1))["data"] == 0
    assert sequence["data"].all()
    assert 0 < masked.all(axis=0).sum() <= 16 and 0 < masked.all(axis=1).sum() <= 20


def test_the_level_depends_neither_on_the_volume_nor_on_the_silence_around():
    features, samples = LogMel(normalization="level"), np.random.default_rng(0).normal(0, 0.1, 8000).astype(np.float32)
    plain = features(samples)
    assert abs(plain.mean()) < 1e-4 and np.ptp(plain.mean(axis=0)) > 5  # The spectrum keeps its shape.
    np.testing.assert_allclose(features(samples / 100), plain, atol=1e-3)
    padded = features(np.pad(samples, (0, 80_000)))
    np.testing.assert_allclose(padded[: len(plain)], plain, atol=0.2)
    assert padded.min() > -12 and not features(np.zeros(800, np.float32)).round(3).any()


def test_a_tilt_is_a_straight_line_over_the_bands():
    warp = Warp(bands=0, tempo=0, gain=0, colour=0, tilt=1)
    tilted = warp({"data": np.zeros((9, 5), np.float32)}, np.random.default_rng(0))["data"]
    assert tilted[0, -1] != 0
    np.testing.assert_allclose(tilted, np.tile(np.linspace(-1, 1, 5) * tilted[0, -1], (9, 1)), atol=1e-6)


def test_noise_covers_silence_and_leaves_speech():
    sequence = {"data": np.repeat(np.float32([[0], [-20]]), 40, axis=1)}
    speech, silence = Noise(share=1, min_decibels=30, max_decibels=30)(sequence, np.random.default_rng(0))["data"]
    assert speech.max() < 0.05 and -9 < silence.mean() < -5
    assert Noise(share=0)(sequence, np.random.default_rng(0)) is sequence


@pytest.mark.parametrize("transform", [SpecAugment(), Warp(), Noise(share=1)])
def test_a_transform_passes_a_sequence_without_features(transform):
    assert transform({"classes": np.ones(3)}, np.random.default_rng(0)).keys() == {"classes"}
