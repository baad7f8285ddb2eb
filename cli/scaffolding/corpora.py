"""From the user's corpora to their config: reading and measuring them, and telling what was found and chosen."""

import dataclasses
import os
import sys
import tempfile

from dimflow.cli.scaffolding.config_text import Sources, config_text
from dimflow.cli.scaffolding.planning import choose_normalization, describe_time, has_speakers, make_plan
from dimflow.common.errors import ConfigError, InputError
from dimflow.speech.corpus import Utterance
from dimflow.speech.corpus.reading import detect_format, import_corpus
from dimflow.speech.corpus.statistics import CorpusStatistics, measure_corpus


def config_for_corpora(name: str, sources: Sources) -> str:
    for part, path in sources.paths.items():
        if part != "train" and os.path.realpath(path) == os.path.realpath(sources.paths["train"]):
            raise ConfigError(f"--train and --{part} are the same; results need speech that the model has not heard")
    with tempfile.TemporaryDirectory() as scratch:  # for the audio that commands give
        corpora = _read(sources, scratch)
        normalization = choose_normalization(each.text for corpus in corpora.values() for each in corpus)
        statistics = {}
        for part, corpus in corpora.items():
            if normalize := normalization.value:
                corpus = [dataclasses.replace(each, text=normalize(each.text)) for each in corpus]
            statistics[part] = measure_corpus(corpus)
            print(f"{part + ':':6} {_describe(statistics[part])} ({detect_format(sources.paths[part])} format)")
    plan = make_plan(**statistics)
    choices = (normalization, plan.dev, plan.sample_rate, plan.units, plan.size, plan.schedule, plan.machine)
    print("", *(choice.why for choice in choices if choice), "", sep="\n")
    for warning in plan.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    return config_text(name, sources, normalization, plan)


def _read(sources: Sources, scratch: str) -> dict[str, list[Utterance]]:
    """The problems of all sets are reported together."""
    corpora, problems = {}, []
    for part, path in sources.paths.items():
        command_folder = os.path.join(scratch, part) if sources.run_commands else None
        if sys.stderr.isatty():
            print(f"reading {path} ...", file=sys.stderr)
        try:
            corpora[part] = import_corpus(path, audio_root=sources.audio_root, command_folder=command_folder)
        except InputError as error:
            problems.append(f"--{part}: {error}")
    if problems:
        raise InputError("\n".join(problems))
    return corpora


def _describe(corpus: CorpusStatistics) -> str:
    speakers = _count(len(corpus.speaker_seconds), "speaker") if has_speakers(corpus) else "unknown speakers"
    rates = " and ".join(f"{rate / 1000:g}" for rate in sorted(corpus.rate_seconds))
    return (
        f"{_count(corpus.utterances, 'utterance')} of {speakers}, {describe_time(corpus.seconds)} at {rates} kHz, "
        f"{_count(corpus.words, 'word')}"
    )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
