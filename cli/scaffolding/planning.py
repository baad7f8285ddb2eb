"""Choosing a system for a corpus. All here is a pure function of texts and statistics, and gives its reasons."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from dimflow.common.errors import InputError
from dimflow.speech.corpus.editing import draw_names
from dimflow.speech.corpus.statistics import LONG_SECONDS, CorpusStatistics
from dimflow.speech.normalization import SPACELESS_LETTER, Normalization

FRAMES_A_SECOND = 100
SPEEDS = (0.9, 1.0, 1.1)
_HOUR = 3600
_MAX_GRAPH_UNITS = 1000  # The search graph grows with the square of their number.

T = TypeVar("T")


@dataclass(frozen=True)
class Choice(Generic[T]):
    value: T
    why: str


@dataclass(frozen=True, kw_only=True)
class Size:
    """A model, and how it is trained, for corpora of up to `max_hours`."""

    name: str
    max_hours: float
    conformer: bool
    layers: Mapping[str, int]
    learning_rate: float
    weight_decay: float
    batch_seconds: int
    heard_hours: float  # what the training should get through, within the limits of `passes`
    passes: tuple[int, int]
    pieces: int | None = None


SMALL = Size(
    name="small",
    max_hours=3,
    conformer=False,
    layers={"channels": 16, "width": 128, "blocks": 6, "kernel": 9},
    learning_rate=3e-3,
    weight_decay=0.2,
    batch_seconds=20,
    heard_hours=45,
    passes=(45, 90),
)
MEDIUM = Size(
    name="medium",
    max_hours=30,
    conformer=False,
    layers={"channels": 32, "width": 256, "blocks": 10, "kernel": 15},
    learning_rate=2e-3,
    weight_decay=0.1,
    batch_seconds=80,
    heard_hours=500,
    passes=(45, 60),
)
LARGE = Size(
    name="large",
    max_hours=100,
    conformer=True,
    layers={"width": 256, "blocks": 12, "heads": 4},
    learning_rate=1e-3,
    weight_decay=0.01,
    batch_seconds=300,
    heard_hours=6000,
    passes=(60, 100),
    pieces=256,
)
FULL = dataclasses.replace(
    LARGE,
    name="full-size",
    max_hours=math.inf,
    layers={"width": 512, "blocks": 12, "heads": 8},
    batch_seconds=400,
    heard_hours=48_000,
    passes=(10, 80),
    pieces=1024,
)


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """A small corpus is heard at all speeds in each epoch. A large one is heard once in `sub_epochs` epochs."""

    epochs: int
    sub_epochs: int
    batch_frames: int


@dataclass(frozen=True, kw_only=True)
class Plan:
    dev: Choice[Mapping[str, int]] | None  # the arguments of `HoldOut`, unless there is a dev set
    sample_rate: Choice[int]
    feature_normalization: Choice[str]
    units: Choice[str | int]  # "word", "character" or a number of subword pieces
    subsampling: Choice[int]
    size: Choice[Size]
    schedule: Choice[Schedule]
    machine: Choice[Mapping[str, int]] | None  # the arguments of `Resources`, unless any laptop will do
    searches: Choice[Sequence[str]]  # "lm", "greedy" or both
    warnings: Sequence[str]


def choose_normalization(texts: Iterable[str]) -> Choice[Normalization | None]:
    """Clean texts stay as they are, so that the model writes as its users do."""
    if SPACELESS_LETTER.subn("", whole := " ".join(texts))[1] > sum(map(str.isalpha, whole)) / 4:
        why = "The script has no spaces, so each character counts as a word: the WER is a character error rate."
        return Choice(Normalization(split_spaceless=True), why)
    words = " ".join(set(whole.split()))
    if words not in (words.lower(), words.upper()) or Normalization(case="keep")(words) != words:
        return Choice(Normalization(), "Case, punctuation and tags such as [noise] are dropped, in scoring too.")
    return Choice(None, "The texts have one case and no punctuation, so they stay as they are.")


def make_plan(train: CorpusStatistics, test: CorpusStatistics, dev: CorpusStatistics | None = None) -> Plan:
    """Of the held-out sets, only the sample rates enter a choice."""
    sets = {name: each for name, each in (("train", train), ("dev", dev), ("test", test)) if each}
    _refuse_unusable(sets)
    seconds = train.seconds - train.long_seconds
    size = next(each for each in (SMALL, MEDIUM, LARGE, FULL) if seconds < each.max_hours * _HOUR)
    units = _units(train, size)
    kind = "Conformer" if size.conformer else "convolutional model"
    return Plan(
        dev=None if dev else _hold_out(train),
        sample_rate=_sample_rate(sets.values()),
        feature_normalization=_feature_normalization(train),
        units=units,
        subsampling=_subsampling(train, units.value),
        size=Choice(size, f"A {size.name} {kind} suits {describe_time(seconds)} of speech."),
        schedule=_schedule(seconds, size),
        machine=_machine(size),
        searches=_searches(train, units.value, size),
        warnings=_warnings(sets),
    )


def describe_time(seconds: float) -> str:
    unit, size = ("hours", _HOUR) if seconds >= 2 * _HOUR else ("minutes", 60) if seconds >= 120 else ("seconds", 1)
    return f"{seconds / size:,.0f} {unit}"


def has_speakers(corpus: CorpusStatistics) -> bool:
    """Without labels, each utterance is a speaker of its own."""
    return len(corpus.speaker_seconds) < corpus.utterances


def _refuse_unusable(sets: Mapping[str, CorpusStatistics]) -> None:
    for name, corpus in sets.items():
        if not corpus.words:
            raise InputError(f"the {name} set has no words: its texts are empty, or only punctuation and tags")
        if name != "test" and corpus.long_seconds > corpus.seconds / 2:
            raise InputError(
                f"{corpus.long_seconds / corpus.seconds:.0%} of the {name} set is in utterances of over {LONG_SECONDS}"
                " s, which are too long to train on. List sentences instead: give a table the columns start and end,"
                " or a Kaldi folder the file segments"
            )
    if "dev" not in sets and sets["train"].utterances < 2:
        raise InputError("the train set has a single utterance, so no dev set can be held out")


def _hold_out(train: CorpusStatistics) -> Choice[Mapping[str, int]]:
    share = min(0.1, 2 * _HOUR / train.seconds)
    speakers = train.speaker_seconds
    if not has_speakers(train):
        cause = "the corpus names no speakers"
    elif len(speakers) < 3:
        cause = "no speaker can be spared"
    else:
        cause = "the speakers' shares are too unequal"
        count = max(round(share * len(speakers)), 1)
        for seed in range(20):  # A draw may take most of the corpus, or next to nothing.
            seconds = sum(speakers[name] for name in draw_names(speakers, count, seed=seed, kind="speakers"))
            if share / 3 <= seconds / train.seconds <= 0.4:
                why = f"Dev is {count:,} of the {len(speakers):,} training speakers: {describe_time(seconds)}."
                return Choice({"speakers": count} | ({"seed": seed} if seed else {}), why)
    count = max(round(share * train.utterances), 1)
    return Choice({"utterances": count}, f"Dev is drawn by utterance, as {cause}. It will flatter the model.")


def _sample_rate(sets: Iterable[CorpusStatistics]) -> Choice[int]:
    for corpus in sets:
        if sum(seconds for rate, seconds in corpus.rate_seconds.items() if rate < 16_000) > corpus.seconds / 10:
            return Choice(8000, "Much of the audio is sampled below 16 kHz, so all is heard at 8 kHz.")
    return Choice(16_000, "The audio is heard at 16 kHz, which holds all that matters in speech.")


def _feature_normalization(train: CorpusStatistics) -> Choice[str]:
    if train.short_seconds >= 3:
        return Choice("mean", "Utterances are long enough to subtract their mean, which takes the microphone out.")
    why = f"A tenth of the utterances is under {train.short_seconds:.2f} s: too short for a mean, so only the level"
    return Choice("level", f"{why} is evened out.")


def _is_closed(train: CorpusStatistics) -> bool:
    return train.vocabulary <= _MAX_GRAPH_UNITS and train.new_word_share <= 0.02


def _units(train: CorpusStatistics, size: Size) -> Choice[str | int]:
    vocabulary = f"There are {train.vocabulary:,} different words"
    if _is_closed(train):
        return Choice("word", f"{vocabulary} and hardly a rare one, so each is a unit.")
    if train.word_length < 1.5:  # as in a script without spaces
        return Choice("word", f"{vocabulary}, mostly single characters, so each is a unit.")
    vocabulary += f", and {train.new_word_share:.0%} of further text would be new ones"
    if size.pieces and 2 * train.alphabet <= size.pieces <= train.vocabulary / 2:
        return Choice(size.pieces, f"{vocabulary}, so the units are pieces of words.")
    return Choice("character", f"{vocabulary}, so the units are characters.")


def _subsampling(train: CorpusStatistics, units: str | int) -> Choice[int]:
    rate = {"word": train.word_rate, "character": train.character_rate}.get(str(units), train.character_rate / 2)
    factor = 4 if rate * max(SPEEDS) <= FRAMES_A_SECOND / 4 else 2
    frames = FRAMES_A_SECOND // factor
    return Choice(factor, f"Fast utterances have {rate:.0f} labels a second, and CTC gets {frames} frames for them.")


def _schedule(seconds: float, size: Size) -> Choice[Schedule]:
    fewest, most = size.passes
    passes = min(max(round(size.heard_hours * _HOUR / seconds), fewest), most)
    sub_epochs = math.ceil(seconds / (100 * _HOUR))  # so that dev is scored now and then
    epochs = passes * sub_epochs if size.conformer else round(passes / len(SPEEDS))
    batch_seconds = min(max(round(seconds / 100), 4), size.batch_seconds)  # A tiny corpus needs its updates too.
    schedule = Schedule(epochs=epochs, sub_epochs=sub_epochs, batch_frames=batch_seconds * FRAMES_A_SECOND)
    passes = passes if size.conformer else epochs * len(SPEEDS)
    return Choice(schedule, f"Training hears each utterance {passes} times, {describe_time(passes * seconds)} in all.")


def _machine(size: Size) -> Choice[Mapping[str, int]] | None:
    if size is SMALL:
        return None
    how = 'set LOCAL_GPUS in settings.py or, for a cluster, ENGINE = "slurm" and the SLURM_ lines below it.'
    if size.conformer:
        return Choice({"cpu": 8, "mem": 32, "time": 72}, f"This needs a GPU: {how} Resources(gpu=4) asks for more.")
    return Choice({"cpu": 8, "mem": 8, "time": 24}, f"This takes hours on a CPU. For a GPU, {how}")


def _searches(train: CorpusStatistics, units: str | int, size: Size) -> Choice[Sequence[str]]:
    if _is_closed(train):
        return Choice(["lm"], "The search uses a trigram of the training text, with scales that are tuned on dev.")
    if size.conformer or (train.vocabulary if units == "word" else train.alphabet) > _MAX_GRAPH_UNITS:
        return Choice(["greedy"], "The search is greedy. For a language model, see recognize_with_lm.")
    why = "A trigram of the training text helps, but only the greedy search can write new words. Choose on dev."
    return Choice(["lm", "greedy"], why)


def _warnings(sets: Mapping[str, CorpusStatistics]) -> list[str]:
    train, warnings = sets["train"], []
    if train.seconds < 600:
        warnings.append(f"{describe_time(train.seconds)} of speech are very few to learn from; expect many errors")
    elif train.seconds < 5 * _HOUR and not _is_closed(train):
        warnings.append(f"{describe_time(train.seconds)} of speech are few for an open vocabulary; expect many errors")
    if train.character_rate > 60:
        warnings.append(f"some texts have {train.character_rate:.0f} characters a second; do they match their audio?")
    for name, corpus in sets.items():
        if corpus.long_seconds:
            effect = "training leaves them out" if name == "train" else "recognising them takes much memory"
            long = describe_time(corpus.long_seconds)
            warnings.append(f"{name}: {long} are in utterances of over {LONG_SECONDS} s; {effect}")
        if corpus.averaged:
            warnings.append(f"{name}: {corpus.averaged:,} utterances have several channels, which are averaged")
    return warnings
