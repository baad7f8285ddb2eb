"""Training."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from sisyphus import tk

from dimflow.common.errors import ConfigError
from dimflow.jobs.base import DimflowJob, Resources, resolved

TRAINING_RESOURCES = Resources(cpu=2, mem=4, time=4)
_KEYS_OF_THE_JOB = ("num_epochs", "model", "learning_rate_file")


@dataclass(frozen=True)
class Checkpoint:
    index_path: tk.Path

    @property
    def prefix(self) -> str:
        return self.index_path.get_path().removesuffix(".index")


class TrainJob(DimflowJob):
    """Train from a dict with the keys of a RETURNN config, in which paths and variables may stand for values.

    `out_checkpoints` has the last epoch and those of `keep_epochs`. An interrupted job goes on after its last epoch.
    """

    def __init__(
        self,
        *,
        config: Mapping[str, Any],
        num_epochs: int,
        keep_epochs: Collection[int] = (),
        resources: Resources = TRAINING_RESOURCES,
    ) -> None:
        if taken := [key for key in _KEYS_OF_THE_JOB if key in config]:
            raise ConfigError(f'TrainJob sets "{taken[0]}" itself; take it out of the config')
        epochs = sorted({*keep_epochs, num_epochs})
        if epochs[0] < 1 or epochs[-1] > num_epochs:
            raise ConfigError(
                f"TrainJob needs at least one epoch, and can keep those from 1 to {num_epochs}, not {epochs}"
            )
        self.config, self.num_epochs, self.resources = config, num_epochs, resources
        self.out_model_dir = self.output_path("models", directory=True)
        self.out_learning_rates = self.output_path("learning_rates")
        self.out_checkpoints = {n: Checkpoint(self.output_path(f"models/epoch.{n:03d}.index")) for n in epochs}

    def completed_fraction(self) -> float:
        epochs = range(self.num_epochs, 0, -1)
        return next((n for n in epochs if os.path.exists(f"{self._model}.{n:03d}.index")), 0) / self.num_epochs

    @property
    def _model(self) -> str:
        return os.path.join(self.out_model_dir.get_path(), "epoch")

    def run(self) -> None:
        self.start_engine()
        from dimflow.engine.training.trainer import Trainer

        own = dict(
            zip(_KEYS_OF_THE_JOB, (self.num_epochs, self._model, self.out_learning_rates.get_path()), strict=True)
        )
        Trainer(resolved(self.config) | own, keep_epochs=self.out_checkpoints.keys()).train()
