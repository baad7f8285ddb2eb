"""Reading text files as people save them: gzipped or not, with any BOM and any line ending."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import ExitStack

from dimflow.common.errors import InputError
from dimflow.common.files import StrPath

MAX_LINE_LENGTH = 16_000_000
_GZIP_MAGIC = b"\x1f\x8b"


def read_lines(path: StrPath) -> Iterator[tuple[int, str]]:
    """Yield the number and the stripped text of each line that is not blank."""
    try:
        with ExitStack() as stack:
            file = stack.enter_context(open(path, "rb"))
            stream = stack.enter_context(gzip.GzipFile(fileobj=file)) if file.peek(2).startswith(_GZIP_MAGIC) else file
            encoding = "utf-16" if stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"
            # Bad bytes become lone surrogates, which lets the error name their line.
            text = io.TextIOWrapper(stream, encoding=encoding, errors="surrogateescape")
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_LENGTH + 1), ""), start=1):
                _check_line(line, f"{path}:{number}")
                if stripped := line.removeprefix("\ufeff").strip():  # Concatenated files have a BOM each.
                    yield number, stripped
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _check_line(line: str, place: str) -> None:
    if len(line) > MAX_LINE_LENGTH:
        raise InputError(f"{place}: the line is longer than the limit of {MAX_LINE_LENGTH:,} characters")
    if "\0" in line or (not line.isascii() and any("\udc80" <= character <= "\udcff" for character in line)):
        raise InputError(f"{place}: this is not UTF-8 text; save the file as UTF-8")
