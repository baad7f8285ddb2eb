import gzip

import pytest

from dimflow.common import text
from dimflow.common.errors import InputError
from dimflow.common.files import atomic_path, write_text
from dimflow.common.literals import parse_literal
from dimflow.common.records import RecordFormat

CLEAN = "größe eins\nzwei\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.strip().encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", " \n\n").encode(),
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
    ids=["plain", "no last newline", "bom", "utf-16", "crlf", "cr", "blank lines", "gzip"],
)
def test_text_reads_alike_however_it_was_saved(tmp_path, content):
    (tmp_path / "text").write_bytes(content)
    assert [line for _, line in text.read_lines(tmp_path / "text")] == ["größe eins", "zwei"]


def test_another_encoding_is_refused_with_its_line(tmp_path):
    (tmp_path / "text").write_bytes("fine\ngröße\n".encode("latin-1"))
    with pytest.raises(InputError, match="text:2: this is not UTF-8"):
        list(text.read_lines(tmp_path / "text"))


def test_an_endless_line_is_refused(tmp_path):
    (tmp_path / "text").write_bytes(gzip.compress(b"x" * (text.MAX_LINE_LENGTH + 1), 1))
    with pytest.raises(InputError, match="text:1: the line is longer than the limit"):
        list(text.read_lines(tmp_path / "text"))


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_text(tmp_path / "file", "old")
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "file") as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "old"}


@pytest.mark.parametrize(
    ("written", "cause"),
    [(RecordFormat("ours", 2), "version 2 needs a newer dimflow"), (RecordFormat("other", 1), "this is a other file")],
)
def test_records_of_another_format_are_refused(tmp_path, written, cause):
    written.write(tmp_path / "records", [])
    with pytest.raises(InputError, match=cause):
        list(RecordFormat("ours", 1).read(tmp_path / "records", dict))


def test_literals_take_numpy_scalars_but_run_nothing():
    assert parse_literal("{1: [np.float32(0.5), -inf]}") == {1: [0.5, float("-inf")]}
    with pytest.raises(ValueError, match="malformed"):
        parse_literal("print('hello')")
