"""Using an exported model."""

import copy
import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from dimflow.common.errors import ConfigError, InputError
from dimflow.common.files import StrPath
from dimflow.engine.runtime import start_tensorflow
from dimflow.speech.audio import Samples, stream_array, stream_audio
from dimflow.speech.corpus import Utterance
from dimflow.speech.decoding.forced_alignment import WordTime, time_words
from dimflow.speech.decoding.search import GraphSearch, greedy_labels
from dimflow.speech.features import Frames, Moments
from dimflow.speech.transcription.cutting import cut, find_pieces
from dimflow.speech.transcription.settings import GRAPH_FOLDER, UNITS_FILE, read_settings
from dimflow.speech.units import load_units

Audio = StrPath | Utterance | ArrayLike


class Segment(NamedTuple):
    """A piece of a recording that was recognised on its own. Times are seconds from the start of the file or array."""

    start: float
    end: float
    text: str
    words: list[WordTime] | None  # if their times were asked for


def load_model(folder: StrPath) -> "Recognizer":
    """Open an exported model, such as `output/<experiment>/model`."""
    return Recognizer(folder)


class Recognizer:
    """Audio is a file, an `Utterance`, or an array of [samples] or [samples, channels] with its `sample_rate`."""

    def __init__(self, folder: StrPath) -> None:
        self._folder, self._settings = Path(folder), read_settings(folder)
        self._front_end = self._settings.front_end()
        self._units = load_units(self._folder / UNITS_FILE)
        self._graph_search = self._load_graph() if self._settings.search.kind == "graph" else None
        self._speaker_mean: Frames | None = None
        if "tensorflow" not in sys.modules:  # Otherwise the program has set it up as it wants.
            start_tensorflow()
        from dimflow.engine.saved_model import SavedNetwork

        self._network = SavedNetwork(folder)
        if not self._network.has("search" if self._settings.search.kind == "beam" else "ctc"):
            raise InputError(f'{folder}: the network was not exported for the search "{self._settings.search.kind}"')

    @property
    def sample_rate(self) -> int:
        """Audio at another rate is resampled to this one."""
        return self._front_end.sample_rate

    @property
    def origin(self) -> Mapping[str, Any]:
        """The jobs, data and versions that the model came from."""
        return self._settings.origin

    @property
    def has_word_times(self) -> bool:
        return self._network.has("ctc")

    @property
    def subtracts_speaker_mean(self) -> bool:
        """Whether `for_speaker` matters to this model."""
        return self._settings.subtract_speaker_mean

    def transcribe(self, audio: Audio, sample_rate: float | None = None) -> str:
        return " ".join(segment.text for segment in self.segments(audio, sample_rate))

    def words(self, audio: Audio, sample_rate: float | None = None) -> list[WordTime]:
        """Each word with its start and end in seconds, and a confidence between 0 and 1."""
        return [word for each in self.segments(audio, sample_rate, word_times=True) for word in each.words or ()]

    def segments(
        self, audio: Audio, sample_rate: float | None = None, *, word_times: bool = False
    ) -> Iterator[Segment]:
        """Yield the pieces that have words, each as soon as it is recognised."""
        if word_times:
            self.require_word_times()
        features = self._features(audio, sample_rate)
        mean = self._speaker_mean
        if mean is None and self.subtracts_speaker_mean:
            mean = _mean(features())
        for start, end, frames in features():
            text, words = self._recognize(frames if mean is None else frames - mean, end - start, word_times)
            if text:
                shifted = words and [each._replace(start=start + each.start, end=start + each.end) for each in words]
                yield Segment(start, end, text, shifted)

    def for_speaker(
        self, recordings: Iterable[Audio], sample_rate: float | None = None, *, skip_unreadable: bool = False
    ) -> Self:
        """This model for the speaker of `recordings`. Without it, each recording is taken for a speaker of its own."""
        if isinstance(recordings, str | os.PathLike | np.ndarray):
            raise ConfigError("for_speaker takes a list of recordings")
        if not self.subtracts_speaker_mean:
            return self

        def pieces() -> Iterator[_Piece]:
            for audio in recordings:
                try:
                    yield from self._features(audio, sample_rate)()
                except InputError:
                    if not skip_unreadable:
                        raise

        adapted = copy.copy(self)
        adapted._speaker_mean = _mean(pieces())
        return adapted

    def require_word_times(self) -> None:
        if not self.has_word_times:
            raise ConfigError(f"{self._folder}: word times need a CTC output, and this model was trained without one")

    def _features(self, audio: Audio, sample_rate: float | None) -> Callable[[], Iterator["_Piece"]]:
        """Read the audio once to plan its pieces. The result reads it again, so that it is never whole in memory."""
        blocks = functools.partial(_stream, audio, sample_rate, self.sample_rate)
        spans = find_pieces(blocks(), self.sample_rate, self._settings.max_seconds)
        offset = audio.start if isinstance(audio, Utterance) else 0.0

        def pieces() -> Iterator[_Piece]:
            for (start, end), samples in zip(spans, cut(blocks(), spans), strict=True):
                if len(frames := self._front_end(samples, "", ())):
                    yield _Piece(offset + start / self.sample_rate, offset + end / self.sample_rate, frames)

        return pieces

    def _recognize(self, frames: Frames, seconds: float, word_times: bool) -> tuple[str, list[WordTime] | None]:
        search, units, posteriors, words = self._settings.search, self._units, None, None
        if search.kind == "beam":
            labels = self._network.best_labels(frames)
        else:
            posteriors = self._network.log_posteriors(frames)
            if self._graph_search:
                words, labels = self._graph_search.best_path(posteriors, search.scales)
            else:
                labels = greedy_labels(search.scales.frame_scores(posteriors, self._log_prior()))
        text = units.decode(labels) if words is None else " ".join(words)
        if not (word_times and text):
            return text, None
        labels, spans = (labels, units.word_spans(labels)) if words is None else units.spell(words, like=labels)
        posteriors = self._network.log_posteriors(frames) if posteriors is None else posteriors
        return text, time_words(posteriors, text.split(), labels, spans, seconds)

    def _log_prior(self) -> Frames | None:
        prior = self._settings.search.log_prior
        return None if prior is None else np.array(prior, np.float32)

    def _load_graph(self) -> GraphSearch:
        from dimflow.speech.decoding.graph import SearchGraph

        search, graph = self._settings.search, SearchGraph.load(self._folder / GRAPH_FOLDER)
        return GraphSearch(graph, self._log_prior(), beam=search.beam, max_active=search.max_active)


class _Piece(NamedTuple):
    start: float
    end: float
    frames: Frames


def _mean(pieces: Iterable[_Piece]) -> Frames | None:
    moments = Moments()
    for piece in pieces:
        moments.add(piece.frames)
    return moments.mean if moments.count else None


def _stream(audio: Audio, own_rate: float | None, rate: int) -> Iterator[Samples]:
    if not isinstance(audio, str | os.PathLike | Utterance):
        if own_rate is None:
            raise ConfigError("an array needs its rate, as in transcribe(samples, sample_rate=16000)")
        return stream_array(audio, own_rate, rate)
    if own_rate is not None:
        raise ConfigError("a file has its own rate; sample_rate is only for arrays")
    if isinstance(audio, Utterance):
        return stream_audio(audio.audio, rate, start=audio.start, end=audio.end, channel=audio.channel)
    return stream_audio(audio, rate)
