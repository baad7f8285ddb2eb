"""A back-off n-gram model in memory, and its perplexity."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dimflow.common.errors import InputError
from dimflow.common.files import StrPath
from dimflow.speech.lm.arpa import BEGIN, END, NEVER, UNKNOWN, Ngram, read_arpa, write_arpa


@dataclass(frozen=True)
class Perplexity:
    """As in SRILM, the end of each sentence counts as a word, and words that the model lacks do not."""

    perplexity: float
    sentences: int
    words: int
    unknown_words: int


class NgramModel:
    def __init__(self, ngrams: Iterable[Ngram]) -> None:
        self.ngrams = {ngram.words: ngram for ngram in ngrams}
        self.order = max(map(len, self.ngrams), default=1)

    @classmethod
    def load(cls, path: StrPath, vocabulary: Iterable[str] | None = None) -> "NgramModel":
        """Given a `vocabulary`, keep only what is needed to score its words, which lets a large model fit."""
        _, ngrams = read_arpa(path)
        if vocabulary is None:
            return cls(ngrams)
        wanted = {*vocabulary, BEGIN, END, UNKNOWN}
        return cls(ngram for ngram in ngrams if wanted.issuperset(ngram.words))

    def save(self, path: StrPath) -> None:
        ngrams = sorted(self.ngrams.values(), key=lambda ngram: (len(ngram.words), ngram.words))
        write_arpa(path, Counter(len(ngram.words) for ngram in ngrams), ngrams)

    def log10_probability(self, word: str, history: Sequence[str]) -> float:
        context = tuple(history[max(len(history) - self.order + 1, 0) :])
        backoff = 0.0
        for start in range(len(context) + 1):
            if found := self.ngrams.get((*context[start:], word)):
                return backoff + found.probability
            if found := self.ngrams.get(context[start:]):
                backoff += found.backoff
        return NEVER

    def perplexity(self, texts: Iterable[str]) -> Perplexity:
        total, sentences, words, unknown = 0.0, 0, 0, 0
        for text in texts:
            history = [BEGIN]
            for word in [*sentence_words(text), END]:
                if word != UNKNOWN and (word,) in self.ngrams:
                    total += self.log10_probability(word, history)
                    history.append(word)
                else:
                    unknown += 1
                    history.append(UNKNOWN)
            sentences, words = sentences + 1, words + len(history) - 2
        if not (scored := words + sentences - unknown):
            raise InputError("the text has nothing that the language model knows, so there is no perplexity")
        return Perplexity(10 ** (-total / scored), sentences, words, unknown)


def sentence_words(text: str) -> list[str]:
    """The words of a line, which may or may not have the marks of its ends."""
    return [UNKNOWN if word == "<UNK>" else word for word in text.split() if word not in (BEGIN, END)]
