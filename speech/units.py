"""The units that a model predicts, and the way between text and their labels."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar

from dimflow.common.errors import InputError
from dimflow.common.files import StrPath
from dimflow.common.options import choose
from dimflow.common.records import RecordFormat

UNITS_FORMAT = RecordFormat("dimflow-units", version=1)
UNKNOWN = "<unk>"  # Label 0, for what the training text did not have.


class Units(ABC):
    kind: ClassVar[str]

    def __init__(self, symbols: Sequence[str]) -> None:
        self.symbols = list(symbols)
        self._labels = {symbol: label for label, symbol in enumerate(symbols)}

    def __len__(self) -> int:
        return len(self.symbols)

    @staticmethod
    @abstractmethod
    def split(text: str) -> list[str]: ...

    @staticmethod
    @abstractmethod
    def join(symbols: Iterable[str]) -> str: ...

    def encode(self, text: str) -> list[int]:
        return [self._labels.get(symbol, 0) for symbol in self.split(text)]

    def decode(self, labels: Iterable[int]) -> str:
        return self.join(self.symbols[label] for label in labels)

    def save(self, path: StrPath) -> None:
        UNITS_FORMAT.write(path, [{"kind": self.kind, "symbols": self.symbols}])


class Words(Units):
    kind = "word"

    @staticmethod
    def split(text: str) -> list[str]:
        return text.split()

    @staticmethod
    def join(symbols: Iterable[str]) -> str:
        return " ".join(symbols)


class Characters(Units):
    """The space between words is a unit too."""

    kind = "character"

    @staticmethod
    def split(text: str) -> list[str]:
        return list(" ".join(text.split()))

    @staticmethod
    def join(symbols: Iterable[str]) -> str:
        return " ".join("".join(symbols).split())


UNIT_KINDS: dict[str, type[Units]] = {"word": Words, "character": Characters}


def collect_units(kind: str, texts: Iterable[str]) -> Units:
    """All units of that kind in `texts`, sorted, after the unknown one."""
    units = choose("kind of unit", kind, UNIT_KINDS)
    return units([UNKNOWN, *sorted({symbol for text in texts for symbol in units.split(text)} - {UNKNOWN})])


def load_units(path: StrPath) -> Units:
    found = list(UNITS_FORMAT.read(path, lambda kind, symbols: choose("kind of unit", kind, UNIT_KINDS)(symbols)))
    if len(found) != 1:
        raise InputError(f"{path}: expected one set of units, but found {len(found)}")
    return found[0]
