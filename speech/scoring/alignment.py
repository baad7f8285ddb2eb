"""Aligning a hypothesis to its reference with sclite's costs and its way of breaking ties."""

import string
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

SUBSTITUTION_COST, GAP_COST = 4, 3
_DIAGONAL, _INSERTION, _DELETION = range(3)
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class Pair(NamedTuple):
    kind: Literal["correct", "substitution", "deletion", "insertion"]
    reference: str | None
    hypothesis: str | None


def align(reference: Sequence[str], hypothesis: Sequence[str], *, case_sensitive: bool = False) -> list[Pair]:
    """The cheapest alignment. Like sclite, this ignores the case of ASCII letters only."""
    ids: dict[str, int] = {}
    ref, hyp = (
        np.array([ids.setdefault(word if case_sensitive else word.translate(_ASCII_LOWER), len(ids)) for word in words])
        for words in (reference, hypothesis)
    )
    moves = np.full((len(ref) + 1, len(hyp) + 1), _DELETION, np.uint8)
    moves[0] = _INSERTION
    ramp = np.arange(len(hyp) + 1) * GAP_COST
    costs = ramp
    for row, word in enumerate(ref, start=1):
        diagonal = costs[:-1] + SUBSTITUTION_COST * (hyp != word)
        best = costs + GAP_COST
        best[1:] = np.minimum(best[1:], diagonal)
        costs = np.minimum.accumulate(best - ramp) + ramp  # Runs of insertions, for the whole row at once.
        # On a tie the diagonal wins, then the insertion.
        moves[row, 1:][costs[1:] == costs[:-1] + GAP_COST] = _INSERTION
        moves[row, 1:][costs[1:] == diagonal] = _DIAGONAL

    pairs = []
    row, column = len(ref), len(hyp)
    while row or column:
        move = moves[row, column]
        row, column = row - int(move != _INSERTION), column - int(move != _DELETION)
        if move == _DIAGONAL:
            pairs.append(
                Pair("correct" if ref[row] == hyp[column] else "substitution", reference[row], hypothesis[column])
            )
        elif move == _INSERTION:
            pairs.append(Pair("insertion", None, hypothesis[column]))
        else:
            pairs.append(Pair("deletion", reference[row], None))
    return pairs[::-1]
