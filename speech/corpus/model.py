"""The utterance, and the file in which a corpus passes from job to job."""

import dataclasses
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from dimflow.common.errors import raise_problems
from dimflow.common.files import StrPath
from dimflow.common.records import RecordFormat

CORPUS_FORMAT = RecordFormat("dimflow-corpus", version=1)


@dataclass(frozen=True, slots=True)
class Utterance:
    """The stretch of `audio` from `start` to `end` seconds. No `end` means all the rest; no `channel`, their mean."""

    id: str
    audio: str
    text: str
    speaker: str
    start: float = 0.0
    end: float | None = None
    channel: int | None = None

    @property
    def words(self) -> list[str]:
        return self.text.split()


def write_corpus(path: StrPath, utterances: Iterable[Utterance]) -> None:
    """Audio below the file's own folder is stored by relative path, so that the folder can move."""
    folder = os.path.join(os.path.dirname(os.path.abspath(path)), "")
    defaults = {field.name: field.default for field in dataclasses.fields(Utterance)}

    def record(utterance: Utterance) -> dict[str, Any]:
        values = {name: value for name, default in defaults.items() if (value := getattr(utterance, name)) != default}
        return values | {"audio": os.path.abspath(utterance.audio).removeprefix(folder)}

    CORPUS_FORMAT.write(path, map(record, utterances))


def read_corpus(path: StrPath) -> list[Utterance]:
    folder = os.path.dirname(os.path.realpath(path))

    def parse(*, audio: str, **values: Any) -> Utterance:
        utterance = Utterance(audio=os.path.join(folder, audio), **values)
        if not all(isinstance(value, str) for value in (utterance.id, utterance.text, utterance.speaker)):
            raise ValueError("id, text and speaker must be strings")
        return utterance

    utterances = list(CORPUS_FORMAT.read(path, parse))
    seen: set[str] = set()
    problems = []
    for utterance in utterances:
        if utterance.id in seen:
            problems.append(f'{path}: the id "{utterance.id}" is used twice')
        seen.add(utterance.id)
    raise_problems("the corpus", problems)
    return utterances
