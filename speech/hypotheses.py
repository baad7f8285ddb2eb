"""The file in which recognised text passes from search to scoring."""

from collections.abc import Mapping

from dimflow.common.errors import InputError
from dimflow.common.files import StrPath
from dimflow.common.records import RecordFormat

HYPOTHESES_FORMAT = RecordFormat("dimflow-hypotheses", version=1)


def write_hypotheses(path: StrPath, texts: Mapping[str, str]) -> None:
    HYPOTHESES_FORMAT.write(path, ({"id": id_, "text": text} for id_, text in texts.items()))


def read_hypotheses(path: StrPath) -> dict[str, str]:
    texts: dict[str, str] = {}
    for id_, text in HYPOTHESES_FORMAT.read(path, lambda id, text: (str(id), str(text))):
        if id_ in texts:
            raise InputError(f'{path}: "{id_}" has two hypotheses')
        texts[id_] = text
    return texts
