"""An experiment's result on one set, and how it compares with the baseline's."""

from dataclasses import dataclass, replace

from dimflow.speech.scoring.report import Report
from dimflow.speech.scoring.significance import p_value

SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class Row:
    """The columns of `results.csv`. Rates are in percent; `wer_low` and `wer_high` bound the 95% interval."""

    experiment: str
    set: str
    wer: float
    words: int
    substitutions: int
    deletions: int
    insertions: int
    wer_low: float | None = None
    wer_high: float | None = None
    baseline: str | None = None  # In the baseline's own row, its own name.
    difference: float | None = None
    p_value: float | None = None

    @classmethod
    def of(cls, experiment: str, set_name: str, report: Report) -> "Row":
        counts = (report[key] for key in ("wer", "words", "substitutions", "deletions", "insertions"))
        return cls(experiment, set_name, *counts, *(report["interval"] or ()))

    @property
    def is_significant(self) -> bool:
        return self.p_value is not None and self.p_value < SIGNIFICANCE_LEVEL

    def against(self, baseline: "Row", own: dict[str, int], theirs: dict[str, int]) -> "Row":
        """Given both systems' errors by utterance. Systems that were scored on other utterances are not compared."""
        if baseline.experiment == self.experiment:
            return replace(self, baseline=self.experiment)
        if own.keys() != theirs.keys():
            return self
        p = p_value(list(theirs.values()), [own[id_] for id_ in theirs])
        return replace(self, baseline=baseline.experiment, difference=self.wer - baseline.wer, p_value=p)


def errors_by_utterance(report: Report) -> dict[str, int]:
    return {id_: sum(counts[1:]) for id_, counts in report["utterances"].items()}
