"""CMU Sphinx corpora: `<name>.fileids` lists the audio, and `<name>.transcription` has `<s> TEXT </s> (id)` lines."""

import os
import re
from pathlib import PurePosixPath

from dimflow.common.errors import InputError, raise_problems
from dimflow.common.files import StrPath
from dimflow.common.text import read_lines
from dimflow.speech.audio import AUDIO_EXTENSIONS, audio_duration
from dimflow.speech.corpus.model import Utterance

_SILENCES = {"<s>", "</s>", "<sil>"}
_NOISE = re.compile(r"\+\+.+\+\+")
_VARIANT = re.compile(r"(?<=.)\(\d+\)$")


def read_sphinx(fileids: StrPath, transcription: StrPath, audio_folder: StrPath) -> list[Utterance]:
    """Read a corpus and open each audio file. All problems are reported together.

    The speaker is the folder that holds the audio. Silence and noise marks and `(2)` on a word are left out.
    """
    problems: list[str] = []
    texts = _read_transcription(transcription, problems)
    utterances = []
    listed: dict[str, int] = {}
    for number, line in read_lines(fileids):
        entry = PurePosixPath(line.replace("\\", "/"))
        name = entry.stem if entry.suffix.lower() in AUDIO_EXTENSIONS else entry.name
        # Some corpora put the whole path between the parentheses.
        id_ = next((each for each in (str(entry.parent / name), name) if each in texts), name)
        try:
            if listed.setdefault(id_, number) != number:
                raise InputError(f'"{id_}" is already listed in line {listed[id_]}')
            if id_ not in texts:
                raise InputError(f'"{id_}" has no transcript in {transcription}')
            audio = _find_audio(os.path.join(audio_folder, entry))
            audio_duration(audio)
            utterances.append(Utterance(id_, audio, texts[id_][1], speaker=entry.parent.name or id_))
        except InputError as error:
            problems.append(f"{fileids}:{number}: {error}")
    problems += [
        f'{transcription}:{number}: the transcript "{id_}" has no audio: it is not listed in {fileids}'
        for id_, (number, _) in texts.items()
        if id_ not in listed
    ]
    if not utterances and not problems:
        problems.append(f"{fileids}: no utterance is listed")
    raise_problems("the corpus", problems)
    return utterances


def _read_transcription(path: StrPath, problems: list[str]) -> dict[str, tuple[int, str]]:
    texts: dict[str, tuple[int, str]] = {}
    for number, line in read_lines(path):
        text, bracket, id_ = line.removesuffix(")").rpartition("(")
        id_ = id_.strip()
        if not (line.endswith(")") and bracket and id_):
            problems.append(f"{path}:{number}: the line must end with the utterance's id in parentheses")
        elif id_ in texts:
            problems.append(f'{path}:{number}: "{id_}" already has a transcript in line {texts[id_][0]}')
        else:
            words = [word for word in text.split() if word.lower() not in _SILENCES and not _NOISE.fullmatch(word)]
            texts[id_] = number, " ".join(_VARIANT.sub("", word) for word in words)
    return texts


def _find_audio(stem: str) -> str:
    for extension in (*AUDIO_EXTENSIONS, *map(str.upper, AUDIO_EXTENSIONS), ""):
        if os.path.isfile(stem + extension):
            return stem + extension
    raise InputError(f"the audio {stem} is missing; tried the extensions {' '.join(AUDIO_EXTENSIONS)}")
