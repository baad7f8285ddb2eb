"""Scoring, and the table of an experiment's results."""

import dataclasses
from collections.abc import Sequence

from sisyphus import tk

from dimflow.common.files import write_text
from dimflow.jobs.base import DimflowJob
from dimflow.speech.corpus import read_corpus
from dimflow.speech.hypotheses import read_hypotheses
from dimflow.speech.scoring.table import format_csv, result_row
from dimflow.speech.scoring.wer import ErrorCounts, align_all, format_alignment


class ScoreJob(DimflowJob):
    """Count word errors as sclite does. `out_wer` is in percent."""

    def __init__(self, *, corpus: tk.Path, hypotheses: tk.Path) -> None:
        self.corpus, self.hypotheses = corpus, hypotheses
        self.out_wer = self.output_var("wer")
        self.out_counts = self.output_var("counts")
        self.out_alignments = self.output_path("alignments.txt")

    def run(self) -> None:
        references = {utterance.id: utterance.text for utterance in read_corpus(self.corpus.get_path())}
        alignments = align_all(references, read_hypotheses(self.hypotheses.get_path()))
        counts = ErrorCounts.of(alignments.values())
        self.out_wer.set(counts.wer)
        self.out_counts.set(dataclasses.asdict(counts))
        write_text(self.out_alignments.get_path(), "\n".join(format_alignment(*item) for item in alignments.items()))


class ResultsTableJob(DimflowJob):
    """Write a CSV row for each pair of a set's name and the `out_counts` of its `ScoreJob`."""

    def __init__(self, *, experiment: str, counts: Sequence[tuple[str, tk.Variable]]) -> None:
        self.experiment, self.counts = experiment, counts
        self.out_csv = self.output_path("results.csv")

    def run(self) -> None:
        rows = [result_row(self.experiment, name, ErrorCounts(**counts.get())) for name, counts in self.counts]
        write_text(self.out_csv.get_path(), format_csv(rows))
