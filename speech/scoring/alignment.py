"""Aligning a hypothesis to its reference with sclite's costs and its way of breaking ties.

The table of costs has a row for each token of the reference. A long one is held a block at a time, and computed
again on the way back, so memory grows with the square root of the reference's length.
"""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dimflow.common.errors import InputError
from dimflow.speech.scoring.transcript import Token, Transcript

# sclite adds these in single precision, whose rounding settles ties between alternatives.
SUBSTITUTION_COST, GAP_COST, OPTIONAL_GAP_COST, NULL_GAP_COST = map(np.float32, (4, 3, 2, 0.001))
MAX_CELLS = 20_000_000_000  # the product of both lengths: about 140,000 tokens each
MAX_CELLS_WITH_ALTERNATIVES = 25_000_000  # in the hypothesis, which NumPy cannot help with
_CELLS_ROUNDED_LIKE_SCLITE = 250_000
_BLOCK_CELLS = 4_000_000

Costs = NDArray[np.float32]


class Pair(NamedTuple):
    """An optional word without a partner is correct."""

    kind: Literal["correct", "substitution", "deletion", "insertion"]
    reference: str | None
    hypothesis: str | None


def align(reference: Transcript, hypothesis: Transcript, *, fragments: bool = False) -> list[Pair]:
    """The cheapest alignment. On a tie, a pair of words wins, then an insertion, and the earlier of alternatives."""
    table = _Table(reference, hypothesis, fragments)
    ends = ((row, column) for row in reference.last for column in hypothesis.last)
    row, column = min(ends, key=table.cost)
    pairs = []
    while row or column:
        table.load(row, column)
        ref, hyp = reference.tokens[row], hypothesis.tokens[column]
        correct = _matches(ref.key, hyp.key, fragments)
        moves = [
            ([(r, c) for r in ref.previous for c in hyp.previous], SUBSTITUTION_COST * (not correct)),
            ([(row, c) for c in hyp.previous], _gap_cost(hyp)),
            ([(r, column) for r in ref.previous], _gap_cost(ref)),
        ]
        options = [(min(cells, key=table.cost), step) for cells, step in moves if cells]
        (new_row, new_column), _ = min(options, key=lambda option: table.cost(option[0]) + option[1])
        if new_row != row and new_column != column:
            pairs.append(Pair("correct" if correct else "substitution", ref.text, hyp.text))
        elif new_row != row and ref.key:
            pairs.append(Pair("correct" if ref.optional else "deletion", ref.text, None))
        elif new_column != column and hyp.key:
            pairs.append(Pair("correct" if hyp.optional else "insertion", None, hyp.text))
        row, column = new_row, new_column
    return pairs[::-1]


class _Table:
    def __init__(self, reference: Transcript, hypothesis: Transcript, fragments: bool) -> None:
        self._ref, self._hyp, self._fragments = reference.tokens, hypothesis.tokens, fragments
        height, width = len(self._ref), len(self._hyp)
        self._linear = hypothesis.is_linear
        if height * width > (limit := MAX_CELLS if self._linear else MAX_CELLS_WITH_ALTERNATIVES):
            raise InputError(
                f"cannot align {height - 1:,} to {width - 1:,} tokens: their product is limited to {limit:,}; "
                "divide the recording into segments"
            )
        has_nulls = not all(token.key for token in (*self._ref[1:], *self._hyp[1:]))
        self._cell_by_cell = not self._linear or (has_nulls and height * width <= _CELLS_ROUNDED_LIKE_SCLITE)
        places: dict[str, list[int]] = {}
        for column, token in enumerate(self._hyp[1:]):
            places.setdefault(token.key, []).append(column)
        self._columns_of = {key: np.array(columns) for key, columns in places.items()}
        self._hyp_fragments = [key for key in self._columns_of if fragments and _is_fragment(key)]
        self._gaps = np.array([0, *map(_gap_cost, self._hyp[1:])], np.float32)
        self._ramp = np.cumsum(self._gaps)[-1] - np.cumsum(self._gaps)

        self._block = max(math.isqrt(height), _BLOCK_CELLS // width, 1)
        last_use = {previous: row for row, token in enumerate(self._ref) for previous in token.previous}
        self._rows: dict[int, Costs] = {}
        self._carried: list[dict[int, Costs]] = []  # for each block, the earlier rows that it or a later one needs
        for start in range(0, height, self._block):
            self._carried.append({row: each for row, each in self._rows.items() if last_use.get(row, height) >= start})
            self._fill(start // self._block, width)

    def cost(self, cell: tuple[int, int]) -> np.float32:
        cost: np.float32 = self._rows[cell[0]][cell[1]]
        return cost

    def load(self, row: int, column: int) -> None:
        """Make sure of all that the way back from this cell may look at next."""
        if row // self._block != self._loaded:
            self._fill(row // self._block, column + 1)

    def _fill(self, block: int, width: int) -> None:
        self._loaded, self._rows = block, {row: costs[:width] for row, costs in self._carried[block].items()}
        for row in range(block * self._block, min((block + 1) * self._block, len(self._ref))):
            self._rows[row] = self._with_insertions(self._without_insertions(self._ref[row], width))

    def _without_insertions(self, token: Token, width: int) -> Costs:
        if not token.previous:
            return np.array([0, *[np.inf] * (width - 1)], np.float32)
        above = self._rows[token.previous[0]]
        for other in token.previous[1:]:
            above = np.minimum(above, self._rows[other])
        before = above[:-1]
        if not self._linear:
            before = np.array([min(above[c] for c in hyp.previous) for hyp in self._hyp[1:width]], np.float32)
        costs = above + _gap_cost(token)
        np.minimum(costs[1:], before + SUBSTITUTION_COST, out=costs[1:])
        for key in self._keys_matching(token.key):
            columns = self._columns_of[key]
            columns = columns[: np.searchsorted(columns, width - 1)]
            costs[columns + 1] = np.minimum(costs[columns + 1], before[columns])
        return costs

    def _keys_matching(self, key: str) -> Iterable[str]:
        candidates = self._columns_of if self._fragments and _is_fragment(key) else [key, *self._hyp_fragments]
        return [each for each in candidates if each in self._columns_of and _matches(key, each, self._fragments)]

    def _with_insertions(self, costs: Costs) -> Costs:
        if self._cell_by_cell:
            for column, token in enumerate(self._hyp[1 : len(costs)], start=1):
                costs[column] = min(costs[column], min(costs[c] for c in token.previous) + self._gaps[column])
            return costs
        ramp = self._ramp[: len(costs)]  # With it added, a run of insertions costs nothing.
        costs += ramp
        bits = costs.view(np.int32)  # Floats from 0 up sort as their bits do, and integers are compared faster.
        np.minimum.accumulate(bits, out=bits)
        costs -= ramp
        return costs


def _gap_cost(token: Token) -> np.float32:
    return NULL_GAP_COST if not token.key else OPTIONAL_GAP_COST if token.optional else GAP_COST


def _is_fragment(key: str) -> bool:
    return len(key) > 1 and "-" in (key[0], key[-1])


def _matches(reference: str, hypothesis: str, fragments: bool) -> bool:
    if fragments:
        for part, whole in ((reference, hypothesis), (hypothesis, reference)):
            if _is_fragment(part):
                return whole.endswith(part[1:]) if part[0] == "-" else whole.startswith(part[:-1])
    return bool(reference) and reference == hypothesis
