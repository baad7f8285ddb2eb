"""Recognition by beam search, for attention models and transducers."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from sisyphus import tk

from dimflow.jobs.base import ONE_CORE, Resources
from dimflow.jobs.beam_search import BeamSearchJob
from dimflow.jobs.scoring import ScoreJob
from dimflow.jobs.wer_by_epoch import BeamDecoding
from dimflow.recipe.export import export_model
from dimflow.recipe.steps import Data, TrainedModel, score_and_report, wer_by_epoch


def recognize_with_beam(
    name: str,
    model: TrainedModel,
    data: Data,
    *,
    beam_size: int,
    export: bool = True,
    shards: int = 1,
    resources: Resources = ONE_CORE,
) -> dict[str, ScoreJob]:
    """Search and score dev and test. The beam size takes the place of the network's own, so the model is kept."""
    network = _with_beam_size(model.config["network"], beam_size)
    model = dataclasses.replace(model, config={**model.config, "network": network})
    if export:
        export_model(name, model, data, search="beam", resources=resources)
    hypotheses = {}
    for part in data.corpora.held_out:
        search = BeamSearchJob(
            config=model.config,
            checkpoint=model.checkpoint,
            dataset=data.plain_set(part),
            units=data.units["classes"].out_units,
            shards=shards,
            resources=resources,
        ).add_alias(f"{name}/search/{part}")
        tk.register_output(f"{name}/{part}.n_best.py", search.out_n_best)
        hypotheses[part] = search.out_hypotheses
    decoding = BeamDecoding(units=data.units["classes"].out_units)
    by_epoch = wer_by_epoch(name, model, data, decoding, resources=resources)
    return score_and_report(name, data.corpora, hypotheses, by_epoch=by_epoch)


def _with_beam_size(value: Any, size: int) -> Any:
    if isinstance(value, Mapping):
        return {key: size if key == "beam_size" else _with_beam_size(item, size) for key, item in value.items()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type) and hasattr(value, "beam_size"):
        return dataclasses.replace(value, beam_size=size)
    return value
