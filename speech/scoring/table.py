"""The table of results, as CSV and for a terminal."""

import csv
import io
from collections.abc import Iterable, Sequence

from dimflow.common.files import StrPath
from dimflow.common.text import read_lines
from dimflow.speech.scoring.wer import ErrorCounts

COLUMNS = ("experiment", "set", "wer", "words", "substitutions", "deletions", "insertions")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Row = Sequence[str]


def result_row(experiment: str, set_name: str, counts: ErrorCounts) -> Row:
    numbers = (counts.words, counts.substitutions, counts.deletions, counts.insertions)
    return (experiment, set_name, f"{counts.wer:.2f}", *map(str, numbers))


def format_csv(rows: Iterable[Row]) -> str:
    """A cell that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows(["'" + cell if cell.startswith(_FORMULA_STARTS) else cell for cell in row] for row in rows)
    return text.getvalue()


def read_csv(path: StrPath) -> list[Row]:
    """The rows that `format_csv` wrote."""
    _, *rows = csv.reader(line for _, line in read_lines(path))
    return [[cell.removeprefix("'") if cell[1:].startswith(_FORMULA_STARTS) else cell for cell in row] for row in rows]


def format_table(rows: Iterable[Row]) -> str:
    return format_columns([[*COLUMNS[:2], "WER %", *COLUMNS[3:]], *rows], text_columns=2)


def format_columns(lines: Sequence[Row], *, text_columns: int) -> str:
    """The first columns are set flush left, and the numbers after them flush right."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if number < text_columns else cell.rjust(width)
            for number, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        for line in lines
    )
