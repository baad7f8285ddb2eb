"""Counting errors over a set of utterances."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from dimflow.common.errors import InputError, raise_problems
from dimflow.speech.scoring.alignment import Pair, align
from dimflow.speech.scoring.transcript import Rules, Transcript

DEFAULT_RULES = Rules()


@dataclass(frozen=True)
class ErrorCounts:
    correct: int
    substitutions: int
    deletions: int
    insertions: int

    @classmethod
    def of(cls, alignments: Iterable[Iterable[Pair]]) -> "ErrorCounts":
        kinds = Counter(pair.kind for pairs in alignments for pair in pairs)
        return cls(kinds["correct"], kinds["substitution"], kinds["deletion"], kinds["insertion"])

    @property
    def words(self) -> int:
        return self.correct + self.substitutions + self.deletions

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def wer(self) -> float:
        """In percent, pooled over all words."""
        if not self.words:
            raise InputError("the references have no words, so there is no word error rate")
        return 100 * self.errors / self.words


@dataclass(frozen=True)
class Sentence:
    id: str
    speaker: str
    pairs: list[Pair]


def align_all(
    references: Mapping[str, str], hypotheses: Mapping[str, str], rules: Rules = DEFAULT_RULES
) -> dict[str, list[Pair]]:
    """Align plain texts. Both sides must have the same ids, since leaving one out would flatter the score."""
    problems = [f'the utterance "{id_}" has no hypothesis' for id_ in references if id_ not in hypotheses]
    problems += [f'the hypothesis "{id_}" has no reference' for id_ in hypotheses if id_ not in references]
    raise_problems("the set to score", problems)
    return {
        id_: align(Transcript.plain(text, rules), Transcript.plain(hypotheses[id_], rules), fragments=rules.fragments)
        for id_, text in references.items()
    }


def format_alignment(id_: str, pairs: list[Pair]) -> str:
    """Reference above hypothesis, with S, D or I under each error."""
    columns = [
        (pair.reference or "*", pair.hypothesis or "*", "" if pair.kind == "correct" else pair.kind[0].upper())
        for pair in pairs
    ]
    lines = [id_]
    for row, label in enumerate(("ref:", "hyp:", "    ")):
        lines.append(
            " ".join([f"  {label}", *(column[row].ljust(max(map(len, column))) for column in columns)]).rstrip()
        )
    return "\n".join(lines).rstrip() + "\n"
