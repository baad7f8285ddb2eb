"""Tables as plain text."""

from collections.abc import Sequence


def format_columns(lines: Sequence[Sequence[str]], *, text_columns: int) -> str:
    """The first columns are set flush left, and the numbers after them flush right."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if number < text_columns else cell.rjust(width)
            for number, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    )
