import kaldi_native_fbank
import numpy as np
import pytest
import soundfile

from dimflow.common.errors import InputError
from dimflow.speech.audio import read_audio
from dimflow.speech.augmentation import SpecAugment
from dimflow.speech.features import LogMel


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
