"""Recognition."""

from collections.abc import Mapping
from typing import Any

from sisyphus import tk

from dimflow.jobs.base import ONE_CORE, DimflowJob, Resources, resolved
from dimflow.jobs.training import Checkpoint
from dimflow.speech.hypotheses import write_hypotheses
from dimflow.speech.units import load_units


class GreedyCtcSearchJob(DimflowJob):
    """Recognise a dataset by taking the best unit of each frame.

    `config` has the `network` and its `extern_data`. A `blank_penalty` above 0 trades deletions for insertions.
    """

    def __init__(
        self,
        *,
        config: Mapping[str, Any],
        checkpoint: Checkpoint,
        dataset: Mapping[str, Any],
        units: tk.Path,
        blank_penalty: float = 0.0,
        resources: Resources = ONE_CORE,
    ) -> None:
        self.config, self.checkpoint, self.dataset, self.units = config, checkpoint, dataset, units
        self.blank_penalty, self.resources = blank_penalty, resources
        self.out_hypotheses = self.output_path("hypotheses.jsonl")

    def run(self) -> None:
        self.start_engine()
        from dimflow.engine.data.registry import open_dataset
        from dimflow.engine.model import Model
        from dimflow.engine.recognition import greedy_ctc_recognition

        model, dataset = Model.from_config(resolved(self.config)), open_dataset(resolved(self.dataset))
        units = load_units(self.units.get_path())
        results = greedy_ctc_recognition(
            model, self.checkpoint.prefix, dataset, num_labels=len(units), blank_penalty=self.blank_penalty
        )
        write_hypotheses(self.out_hypotheses.get_path(), {tag: units.decode(labels) for tag, labels in sorted(results)})
