"""Splitting words by the merges that subword-nmt has learnt, as RETURNN's vocabularies do."""

import functools
import itertools
from collections.abc import Container

from dimflow.common.errors import InputError
from dimflow.common.files import StrPath
from dimflow.common.text import read_lines

_END, _GOES_ON = "</w>", "@@"


class BytePairSplitter:
    def __init__(self, codes_file: StrPath, vocabulary: Container[str]) -> None:
        self._vocabulary, self._end_is_attached = vocabulary, False
        self._ranks: dict[tuple[str, str], int] = {}
        self._halves: dict[str, tuple[str, str]] = {}
        for number, line in read_lines(codes_file):
            match line.split():
                case ["#version:", version] if not self._ranks:
                    self._end_is_attached = version != "0.1"
                case [left, right]:
                    self._ranks.setdefault((left, right), number)
                    self._halves.setdefault(left + right, (left, right))
                case _:
                    raise InputError(f"{codes_file}:{number}: expected the two halves of a merge")
        if not self._ranks:
            raise InputError(f"{codes_file}: there are no merges")
        self.split = functools.lru_cache(maxsize=1 << 18)(self._split)

    def _split(self, word: str) -> list[str]:
        pieces = [*word[:-1], word[-1] + _END] if self._end_is_attached else [*word, _END]
        while merges := [pair for pair in itertools.pairwise(pieces) if pair in self._ranks]:
            best, merged = min(merges, key=self._ranks.__getitem__), pieces[:1]
            for piece in pieces[1:]:
                if (merged[-1], piece) == best:
                    merged[-1] += piece
                else:
                    merged.append(piece)
            pieces = merged
        *inner, last = filter(None, (piece.removesuffix(_END) for piece in pieces))
        return [known for piece in inner for known in self._known(piece, last=False)] + self._known(last, last=True)

    def _known(self, piece: str, *, last: bool) -> list[str]:
        """Undo merges until the vocabulary has the pieces."""
        symbol = piece if last else piece + _GOES_ON
        left, right = self._halves.get(piece + _END * last, (piece, ""))
        if symbol in self._vocabulary or not (right := right.removesuffix(_END)):
            return [symbol]
        return self._known(left, last=False) + self._known(right, last=last)
