"""The graphs of training and evaluation, each traced once for batches of every shape.

A gradient leaves its graph as one flat vector. Adding it up over devices, over the pieces of a split batch and over
steps is then one sum each, and nothing has changed yet when a step turns out to be bad.
"""

import copy
import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import tensorflow as tf

from dimflow.common.errors import ConfigError
from dimflow.engine import checks
from dimflow.engine.config.tf_views import drawing_from
from dimflow.engine.extern_data import Batch
from dimflow.engine.model import Blueprint, Model
from dimflow.engine.network import NetworkOutput
from dimflow.engine.precision import mixed_precision
from dimflow.engine.tensor import Tensor
from dimflow.engine.training.devices import Devices
from dimflow.engine.training.flat import flatten
from dimflow.engine.training.options import UpdateOptions

_REPLICA_SEED_STRIDE = 1 << 40  # Each replica draws dropout masks of its own.
_PHILOX = 1


class Factors(NamedTuple):
    weight: float = 1.0  # of each replica's sums
    share: float = 1.0  # of this piece in a split batch, for what is no sum over sequences
    loss_scale: float = 1.0


class StepResult(NamedTuple):
    """Summed over all replicas, but for the last two."""

    losses: tf.Tensor  # a row for each loss: total, count, errors
    faults: tf.Tensor  # above 0 if: a check failed, something is not finite
    gradient: tf.Tensor
    statistics: tf.Tensor  # the new values of batch norm's statistics, flat like the gradient
    checks: Sequence[checks.Checks]  # for each replica of this worker
    emissions: Mapping[str, Mapping[str, Tensor]]


class Steps:
    def __init__(
        self, model: Model, blueprint: Blueprint, frozen: set[str], options: UpdateOptions, devices: Devices
    ) -> None:
        self._model, self._frozen, self._options, self._devices = model, frozen, options, devices
        self._losses = list(blueprint.result.losses)
        self._trainable = {
            name: each for name, each in model.variables.items() if each.trainable and name not in frozen
        }
        # Tracing `train` fills these two in.
        self.parameters: dict[str, tf.Variable] = {}  # those that have a gradient
        self.statistics: dict[str, tf.Variable] = {}
        with devices.strategy.scope():
            self._draws = tf.Variable(tf.zeros([3], tf.int64), trainable=False)
        self.signature = model.extern_data.signature(blueprint.keys)
        inputs = [
            [self.signature] * len(devices.own_replicas),
            tf.TensorSpec([], tf.int64),  # the step
            tf.TensorSpec([len(Factors._fields)]),
            tf.TensorSpec([len(self._losses)]),  # the counts of the whole batch, or -1 if this is all of it
        ]
        self.train, self.evaluate = (
            tf.function(functools.partial(self._step, training), input_signature=inputs, autograph=False)
            for training in (True, False)
        )
        self.train.get_concrete_function()

    @contextmanager
    def running(self, step: tf.Tensor, replica: int = 0) -> Iterator[tuple[Model, checks.Checks]]:
        """Yield the model as a replica runs it in this step, and the checks that it makes."""
        model = copy.copy(self._model)
        model.seed += replica * _REPLICA_SEED_STRIDE
        start = tf.stack([tf.constant(0, tf.int64), step, tf.constant(model.seed, tf.int64)])
        tf.raw_ops.AssignVariableOp(resource=self._draws.handle, value=start)

        def next_seed() -> tf.Tensor:
            state = tf.raw_ops.RngReadAndSkip(resource=self._draws.handle, alg=_PHILOX, delta=tf.constant(1, tf.uint64))
            return tf.stack([state[2], state[1] * 2**32 + state[0]])

        precision = self._options.mixed_precision or "float32"
        with mixed_precision(precision), drawing_from(next_seed), checks.collect() as flags:
            yield model, flags

    def _step(
        self, training: bool, batches: Sequence[Batch], step: tf.Tensor, factors: tf.Tensor, counts: tf.Tensor
    ) -> StepResult:
        def on_replica(place: int) -> StepResult:
            with self.running(step, self._devices.own_replicas[place]) as (model, flags):
                result = model(batches[place], with_losses=True, training=training, step=step)
                return self._summed(result, flags, Factors(*tf.unstack(factors)), counts, training)

        results = self._devices.run(on_replica)
        return results[0]._replace(checks=[result.checks[0] for result in results])

    def _summed(
        self, result: NetworkOutput, flags: checks.Checks, factors: Factors, counts: tf.Tensor, training: bool
    ) -> StepResult:
        devices, losses = self._devices, [result.losses[name] for name in self._losses]
        rows = [[loss.total, loss.count, 0.0 if loss.errors is None else loss.errors] for loss in losses]
        own_sums = tf.stack([[tf.cast(value, tf.float32) for value in row] for row in rows])
        sums = devices.sum(tf.stop_gradient(own_sums * factors.weight))
        objective, gradient, statistics = result.objective, tf.zeros([0]), tf.zeros([0])
        if training:
            counts = tf.unstack(tf.where(counts < 0, sums[:, 1], counts))
            share = factors.share / devices.replicas
            normalized = {
                name: replace(loss, count=count) for name, loss, count in zip(self._losses, losses, counts, strict=True)
            }
            weighted = factors.weight * replace(result, losses=normalized, penalty=0.0).objective
            gradient = devices.sum(self._gradient(weighted + share * result.penalty, factors.loss_scale))
            self.statistics = {name: self._model.variables[name] for name in result.updates if name not in self._frozen}
            if self.statistics:
                statistics = devices.sum(share * flatten([result.updates[name] for name in self.statistics]))
        finite = tf.math.is_finite(objective + tf.nn.l2_loss(gradient) + tf.reduce_sum(statistics))
        faults = devices.sum(tf.cast(~tf.stack([flags.passed(), finite]), tf.float32))
        emissions = {layer: emission.tensors for layer, emission in result.emissions.items()}
        return StepResult(sums, faults, gradient, statistics, [flags], emissions)

    def _gradient(self, objective: tf.Tensor, loss_scale: float) -> tf.Tensor:
        scaled = self._options.mixed_precision == "float16"
        found = tf.gradients(objective * loss_scale if scaled else objective, list(self._trainable.values()))
        reached = {name: each for name, each in zip(self._trainable, found, strict=True) if each is not None}
        if not reached:
            raise ConfigError("there is nothing to train: no loss depends on a parameter that is not frozen")
        self.parameters = {name: self._trainable[name] for name in reached}
        gradient = flatten([tf.convert_to_tensor(each) for each in reached.values()])
        if scaled:
            gradient /= loss_scale
        return tf.where(tf.math.is_finite(gradient), gradient, 0) if self._options.gradient_nan_inf_filter else gradient
