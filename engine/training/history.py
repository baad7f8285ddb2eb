"""RETURNN's learning-rate file: the rate and the scores of each epoch, as one Python expression."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from dimflow.common.errors import InputError
from dimflow.common.files import StrPath, write_text
from dimflow.common.literals import parse_literal


@dataclass(frozen=True)
class EpochData:
    learning_rate: float
    scores: Mapping[str, float]


def write_history(path: StrPath, history: Mapping[int, EpochData]) -> None:
    lines = [
        f"{epoch}: EpochData(learningRate={data.learning_rate!r}, error={dict(data.scores)!r}),\n"
        for epoch, data in sorted(history.items())
    ]
    write_text(path, "{\n" + "".join(lines) + "}\n")


def read_history(path: StrPath) -> dict[int, EpochData]:
    try:
        entries = parse_literal(Path(path).read_bytes(), {"EpochData": dict})
        return {epoch: EpochData(entry["learningRate"], entry["error"]) for epoch, entry in entries.items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: not a readable learning-rate file: {error}") from None
