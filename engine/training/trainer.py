"""The loop over epochs, with a checkpoint after each."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from dimflow.common.errors import ConfigError
from dimflow.common.options import construct
from dimflow.engine.checkpoint import STATE_PREFIX, load_checkpoint, save_checkpoint
from dimflow.engine.data.batching import plan_batches
from dimflow.engine.data.dataset import Dataset
from dimflow.engine.data.pipeline import check_dataset, read_batches
from dimflow.engine.data.registry import open_dataset
from dimflow.engine.errors import CheckError
from dimflow.engine.extern_data import Batch
from dimflow.engine.model import Model
from dimflow.engine.training.history import EpochData, read_history, write_history
from dimflow.engine.training.optimizers import OPTIMIZERS
from dimflow.engine.training.options import TrainOptions
from dimflow.engine.training.schedules import SCHEDULES
from dimflow.engine.training.steps import StepResult, Steps


class Trainer:
    """Trains from a config, or goes on from its last checkpoint.

    Order, augmentation and dropout follow from the seed and the epoch or step, so a resumed training repeats nothing
    and ends with the same parameters as one that was left alone.
    """

    def __init__(self, config: Mapping[str, Any], *, keep_epochs: Collection[int] | None = None) -> None:
        """The newest checkpoint always stays; of the older ones, those of `keep_epochs`, or all if that is None."""
        self.options, self.keep_epochs = TrainOptions.from_config(config), keep_epochs
        self.model = Model.from_config(config)
        blueprint = self.model.build(with_losses=True)
        if not blueprint.result.losses:
            raise ConfigError('there is nothing to train for: no layer has a "loss"')
        self.keys = blueprint.keys
        self.schedule = construct("learning_rate_schedule", self.options.learning_rate_schedule, SCHEDULES)
        optimizer = construct("optimizer", self.options.optimizer, OPTIMIZERS)
        self.steps = Steps(self.model, self.keys, optimizer, clip_global_norm=self.options.gradient_clip_global_norm)
        self.state = {**self.model.variables, "global_step": self.steps.global_step}
        self.state |= {f"{STATE_PREFIX}optimizer/{name}": variable for name, variable in optimizer.state.items()}
        self.train_data = self._open(self.options.train)
        self.dev_data = None if self.options.dev is None else self._open(self.options.dev)
        self.history: dict[int, EpochData] = {}

    def train(self) -> None:
        count = sum(variable.shape.num_elements() for variable in self.model.variables.values())
        print(f"training {count:,} parameters on {len(self.train_data):,} sequences", flush=True)
        for epoch in range(self._resume() + 1, self.options.num_epochs + 1):
            started = time.perf_counter()
            scores = self._train_epoch(epoch)
            seconds = time.perf_counter() - started
            if self.dev_data is not None:
                scores |= self._run_epoch("dev", self.dev_data, epoch, lambda batch, _: self.steps.evaluate(batch))
            self._save(epoch, scores)
            print(
                f"epoch {epoch}",
                *(f"{name} {value:.4f}" for name, value in scores.items()),
                f"{seconds:.1f}s",
                flush=True,
            )

    def checkpoint_prefix(self, epoch: int) -> str:
        return f"{self.options.model}.{epoch:03d}"

    def _open(self, spec: object) -> Dataset:
        dataset = open_dataset(spec)
        check_dataset(dataset, self.model.extern_data, self.keys)
        return dataset

    def _learning_rate(self, epochs_done: float) -> float:
        return self.options.learning_rate * self.schedule(epochs_done / self.options.num_epochs)

    def _train_epoch(self, epoch: int) -> dict[str, float]:
        def step(batch: Batch, share_done: float) -> StepResult:
            result: StepResult = self.steps.train(
                batch, tf.constant(self._learning_rate(epoch - 1 + share_done), tf.float32)
            )
            return result

        return self._run_epoch("train", self.train_data, epoch, step)

    def _run_epoch(
        self, name: str, dataset: Dataset, epoch: int, step: Callable[[Batch, float], StepResult]
    ) -> dict[str, float]:
        """Take a dataset through `step`, and return its scores under RETURNN's names."""
        options, seed = self.options, self.model.seed
        plan = plan_batches(
            dataset, self.keys, batch_size=options.batch_size, max_seqs=options.max_seqs, seed=seed, epoch=epoch
        )
        sums: dict[str, Any] = defaultdict(lambda: np.zeros(2))
        batches = read_batches(dataset, self.model.extern_data, self.keys, plan, seed=seed, epoch=epoch)
        for number, (indices, batch) in enumerate(batches):
            result = step(batch, number / len(plan))
            try:
                result.checks.raise_first(dataset.describer(indices))
            except CheckError as error:
                tags = ", ".join(dataset.tags[index] for index in indices[:10]) + ", ..." * (len(indices) > 10)
                raise CheckError(f"{error}\n  in epoch {epoch}, {name} batch {number + 1}: {tags}") from None
            for layer, (total, count) in result.losses.items():
                sums[layer] += [float(total), float(count)]
        return {
            f"{name}_score" + f"_{layer}" * (len(sums) > 1): float(total / max(count, 1))
            for layer, (total, count) in sums.items()
        }

    def _saved_epochs(self) -> list[int]:
        epochs = range(1, self.options.num_epochs + 1)
        return [epoch for epoch in epochs if os.path.exists(f"{self.checkpoint_prefix(epoch)}.index")]

    def _resume(self) -> int:
        """Load the newest checkpoint and return its epoch, or 0."""
        last = max(self._saved_epochs(), default=0)
        if last:
            print(f"resuming after epoch {last}", flush=True)
            load_checkpoint(self.checkpoint_prefix(last), self.state)
            if (path := self.options.learning_rate_file) and os.path.exists(path):
                self.history = {epoch: data for epoch, data in read_history(path).items() if epoch <= last}
        return last

    def _save(self, epoch: int, scores: dict[str, float]) -> None:
        # The scores go first: once the checkpoint exists, this epoch never runs again.
        self.history[epoch] = EpochData(self._learning_rate(epoch - 1), scores)
        if self.options.learning_rate_file:
            write_history(self.options.learning_rate_file, self.history)
        save_checkpoint(self.checkpoint_prefix(epoch), self.state)
        for old in self._saved_epochs():
            if old < epoch and self.keep_epochs is not None and old not in self.keep_epochs:
                for suffix in (".index", ".data-00000-of-00001"):
                    Path(self.checkpoint_prefix(old) + suffix).unlink(missing_ok=True)
