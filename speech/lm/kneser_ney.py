"""Interpolated modified Kneser-Ney smoothing (Chen and Goodman, 1998), in memory."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from dimflow.common.errors import ConfigError, InputError
from dimflow.speech.lm.arpa import BEGIN, END, NEVER, UNKNOWN, Ngram
from dimflow.speech.lm.ngram import NgramModel, sentence_words

MAX_ORDER = 10
_FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)  # KenLM's, for a text too small or too regular to estimate them

Words = tuple[str, ...]


def train_ngram_model(texts: Iterable[str], order: int, vocabulary: Collection[str] | None = None) -> NgramModel:
    """Each word of a `vocabulary` gets a probability even if the text lacks it, and all others count as `<unk>`."""
    if not 1 <= order <= MAX_ORDER:
        raise ConfigError(f"the order of an n-gram model is from 1 to {MAX_ORDER}, not {order}")
    counts = _adjusted_counts(texts, order, None if vocabulary is None else set(vocabulary))
    if not counts[0]:
        raise InputError("there is no text to train a language model on")
    for word in {*(vocabulary or ()), UNKNOWN} - {BEGIN}:
        counts[0].setdefault((word,), 0)

    probabilities: dict[Words, float] = {(): 1 / len(counts[0])}
    backoffs: dict[Words, float] = defaultdict(float)
    for level in counts:
        discounts = (0.0, *_discounts(level.values()))
        totals = Counter[Words]()
        for words, count in level.items():
            totals[words[:-1]] += count
        for words, count in level.items():
            backoffs[words[:-1]] += discounts[min(count, 3)] / totals[words[:-1]]
        for words, count in level.items():
            own = (count - discounts[min(count, 3)]) / totals[words[:-1]]
            probabilities[words] = own + backoffs[words[:-1]] * probabilities[words[1:]]
    ngrams = [
        Ngram(words, math.log10(probability), math.log10(backoffs.get(words, 1)))
        for words, probability in probabilities.items()
        if words
    ]
    return NgramModel([Ngram((BEGIN,), NEVER, math.log10(backoffs.get((BEGIN,), 1))), *ngrams])


def _adjusted_counts(texts: Iterable[str], order: int, vocabulary: set[str] | None) -> list[Counter[Words]]:
    """By order. A shorter n-gram counts the different words before it, unless it starts a sentence."""
    counts = [Counter[Words]() for _ in range(order)]
    for text in texts:
        known = (word if vocabulary is None or word in vocabulary else UNKNOWN for word in sentence_words(text))
        words = (BEGIN, *known, END)
        for end in range(2, len(words) + 1):
            counts[min(end, order) - 1][words[max(end - order, 0) : end]] += 1
    for longer in range(order - 1, 0, -1):
        counts[longer - 1].update(words[1:] for words in counts[longer])
    return counts


def _discounts(counts: Iterable[int]) -> tuple[float, ...]:
    """What is taken from a count of 1, of 2, and of 3 or more."""
    times = Counter(counts)
    if not all(times[count] for count in (1, 2, 3)):
        return _FALLBACK_DISCOUNTS
    ratio = times[1] / (times[1] + 2 * times[2])
    discounts = tuple(count - (count + 1) * ratio * times[count + 1] / times[count] for count in (1, 2, 3))
    return discounts if min(discounts) > 0 else _FALLBACK_DISCOUNTS
