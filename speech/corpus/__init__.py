"""Corpora: lists of utterances, and the ways to get and divide them."""

from dimflow.speech.corpus.model import Utterance, read_corpus, write_corpus

__all__ = ["Utterance", "read_corpus", "write_corpus"]
