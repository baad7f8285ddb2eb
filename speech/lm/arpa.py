"""The ARPA format of back-off n-gram models."""

import math
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from dimflow.common.errors import InputError, Problems
from dimflow.common.files import StrPath
from dimflow.common.text import read_lines, write_lines

BEGIN, END, UNKNOWN = "<s>", "</s>", "<unk>"
NEVER = -99.0  # ARPA's logarithm of 0
_COUNT = re.compile(r"ngram\s+(\d{1,3})\s*=\s*(\d{1,18})")
_SECTION = re.compile(r"\\(\d{1,3})-grams:")
_FIELD = re.compile(r"[^ \t]+")  # Other white space may be part of a word.


class Ngram(NamedTuple):
    """Both numbers are logarithms to the base 10."""

    words: tuple[str, ...]
    probability: float
    backoff: float = 0.0


def read_arpa(path: StrPath) -> tuple[dict[int, int], Iterator[Ngram]]:
    """The number of n-grams of each order, and the n-grams as they are read. `<UNK>` comes as `<unk>`."""
    lines = read_lines(path)
    if not any(line == "\\data\\" for _, line in lines):
        raise InputError(f"{path}: not an ARPA language model: there is no line \\data\\")
    counts = {}
    for number, line in lines:
        if match := _COUNT.fullmatch(line):
            counts[int(match[1])] = int(match[2])
        elif line == "\\1-grams:" and counts and list(counts) == list(range(1, len(counts) + 1)):
            return counts, _ngrams(path, lines, counts)
        else:
            raise InputError(f'{path}:{number}: expected "ngram N=count" for each order from 1, and then \\1-grams:')
    raise InputError(f"{path}: the file ends before its first n-gram")


def write_arpa(path: StrPath, counts: Mapping[int, int], ngrams: Iterable[Ngram]) -> None:
    """`ngrams` come with the shortest first."""

    def lines() -> Iterator[str]:
        yield "\\data\\"
        yield from (f"ngram {order}={count}" for order, count in counts.items())
        order = 0
        for words, probability, backoff in ngrams:
            while order < len(words):
                order += 1
                yield f"\n\\{order}-grams:"
            yield f"{probability:.7g}\t{' '.join(words)}" + (f"\t{backoff:.7g}" if backoff else "")
        yield from (f"\n\\{empty}-grams:" for empty in range(order + 1, len(counts) + 1))
        yield "\n\\end\\"

    write_lines(path, lines())


def _ngrams(path: StrPath, lines: Iterator[tuple[int, str]], counts: Mapping[int, int]) -> Iterator[Ngram]:
    order, found = 1, Counter[int]()
    with Problems("the language model") as problems:
        for number, line in lines:
            if line == "\\end\\":
                break
            if match := _SECTION.fullmatch(line):
                if not order < int(match[1]) <= len(counts):
                    raise InputError(f"{path}:{number}: {line} is out of order, or not announced under \\data\\")
                order = int(match[1])
                continue
            found[order] += 1
            if ngram := _parse(line, order):
                yield ngram
            else:
                problems.add(path, number, f"expected a log probability, {order} word(s) and perhaps a back-off weight")
        else:
            raise InputError(f"{path}: the file ends before \\end\\; it may be cut short")
        for order, count in counts.items():
            if found[order] != count:
                problems.add(path, None, f"{count} {order}-grams are announced, but {found[order]} follow")


def _parse(line: str, order: int) -> Ngram | None:
    first, *rest = _FIELD.findall(line)
    try:
        probability, backoff = float(first), float(rest[order]) if len(rest) == order + 1 else 0.0
    except ValueError:
        return None
    if len(rest) - order not in (0, 1) or not (probability < 1e-3 and backoff < math.inf):
        return None
    words = tuple(UNKNOWN if word == "<UNK>" else sys.intern(word) for word in rest[:order])
    return Ngram(words, max(probability, NEVER), max(backoff, NEVER))
