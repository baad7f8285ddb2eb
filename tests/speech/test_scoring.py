import pytest

from dimflow.common.errors import InputError
from dimflow.speech.scoring.table import format_csv, read_csv, result_row
from dimflow.speech.scoring.wer import ErrorCounts, align_all, format_alignment


def test_wer_is_pooled_over_all_words():
    alignments = align_all({"a": "one two three", "b": "four"}, {"a": "one two three", "b": ""})
    assert ErrorCounts.of(alignments.values()).wer == 25


def test_a_missing_hypothesis_is_never_left_out():
    with pytest.raises(InputError, match='the utterance "b" has no hypothesis'):
        align_all({"a": "one", "b": "two"}, {"a": "one"})


def test_alignments_mark_each_error():
    [(id_, pairs)] = align_all({"u": "a big red cat"}, {"u": "a red hat"}).items()
    assert format_alignment(id_, pairs) == "u\n  ref: a big red cat\n  hyp: a *   red hat\n         D       S\n"


def test_a_name_stays_text_in_a_spreadsheet(tmp_path):
    row = result_row('=SUM(1,2) "x"', "dev", ErrorCounts(3, 1, 0, 0))
    (tmp_path / "results.csv").write_text(text := format_csv([row]))
    assert text.splitlines()[1] == '"\'=SUM(1,2) ""x""",dev,25.00,4,1,0,0'
    assert read_csv(tmp_path / "results.csv") == [list(row)]
