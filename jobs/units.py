"""Jobs that choose the units a model predicts."""

from sisyphus import tk

from dimflow.common.options import choose
from dimflow.jobs.base import DimflowJob
from dimflow.speech.corpus import read_corpus
from dimflow.speech.units import UNIT_KINDS, collect_units


class CollectUnitsJob(DimflowJob):
    """List the words or the characters of a corpus. `kind` is "word" or "character"."""

    def __init__(self, *, corpus: tk.Path, kind: str) -> None:
        choose("kind of unit", kind, UNIT_KINDS)
        self.corpus, self.kind = corpus, kind
        self.out_units = self.output_path("units.jsonl")
        self.out_size = self.output_var("size")

    def run(self) -> None:
        units = collect_units(self.kind, (utterance.text for utterance in read_corpus(self.corpus.get_path())))
        units.save(self.out_units.get_path())
        self.out_size.set(len(units))
