"""The last step of an experiment: its model as a folder for `dimflow transcribe`."""

import dataclasses
from typing import Any

from sisyphus import tk

from dimflow.jobs.base import ONE_CORE, Resources
from dimflow.jobs.export import ExportModelJob
from dimflow.recipe.steps import Data, TrainedModel


def export_model(
    name: str,
    model: TrainedModel,
    data: Data,
    *,
    target: str = "classes",
    resources: Resources = ONE_CORE,
    **search: Any,
) -> ExportModelJob:
    """Register `output/<name>/model`. `search` has the options of `ExportModelJob` from its `search` on."""
    training = model.training
    origin = {"experiment": name, "training": training.job_id(), "num_epochs": training.num_epochs}
    if not isinstance(training.config, tk.Path):
        origin["seed"] = training.config.get("random_seed")
    job = ExportModelJob(
        config=model.config,
        checkpoint=model.checkpoint,
        units=data.units[target].out_units,
        features=data.features,
        subtract_speaker_mean=data.subtract_speaker_mean,
        corpora=[data.corpora.train, *data.corpora.held_out.values()],
        origin=origin,
        resources=dataclasses.replace(resources, gpu=0, gpu_name=None),
        **search,
    ).add_alias(f"{name}/export")
    tk.register_output(f"{name}/model", job.out_model)
    return job
