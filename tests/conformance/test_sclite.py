"""The counts that NIST's sclite gives, on the cases without its markup."""

import dataclasses
import json
from pathlib import Path

import pytest

from dimflow.speech.scoring.alignment import align
from dimflow.speech.scoring.wer import ErrorCounts

CASES = json.loads(Path(__file__).with_name("sclite.json").read_text())["cases"]
PLAIN = [case for case in CASES if case["group"] in ("basic", "weights", "empty", "case", "unicode")]


def words_by_id(lines):
    return {id_: text.split() for text, _, id_ in (line.rpartition("(") for line in lines)}


@pytest.mark.parametrize("case", PLAIN, ids=lambda case: case["name"])
def test_counts(case):
    references, hypotheses = words_by_id(case["ref"]), words_by_id(case["hyp"])
    exact = "-s" in case["flags"]
    counts = ErrorCounts.of(align(words, hypotheses[id_], case_sensitive=exact) for id_, words in references.items())
    assert dataclasses.astuple(counts) == tuple(case["expect"][kind] for kind in "CSDI")
