import gzip

import pytest

from dimflow.common.exits import exit_status
from dimflow.common.files import write_text


def test_a_file_that_cannot_be_written_is_named_without_a_traceback(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert exit_status(lambda: write_text(tmp_path / "file/graph.svg", "")) == 1
    assert capsys.readouterr().err == f"error: {tmp_path}/file: File exists\n"


def test_a_cut_file_does_not_pass_for_ctrl_c():
    with pytest.raises(EOFError):
        exit_status(lambda: gzip.decompress(gzip.compress(b"text")[:-4]))
