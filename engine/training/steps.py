"""The training and evaluation steps, each traced once for batches of every shape."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from dimflow.engine import checks
from dimflow.engine.extern_data import Batch
from dimflow.engine.model import Model
from dimflow.engine.network import NetworkOutput
from dimflow.engine.training.optimizers import Adam


class StepResult(NamedTuple):
    losses: dict[str, tuple[tf.Tensor, tf.Tensor]]  # the total and the count of each
    checks: checks.Checks


class Steps:
    def __init__(self, model: Model, keys: Sequence[str], optimizer: Adam, *, clip_global_norm: float = 0.0) -> None:
        self._model, self._optimizer, self._clip_global_norm = model, optimizer, clip_global_norm
        self._trainable = {name: variable for name, variable in model.variables.items() if variable.trainable}
        optimizer.prepare(self._trainable)
        self.global_step = tf.Variable(0, dtype=tf.int64, trainable=False)
        signature, rate = model.extern_data.signature(keys), tf.TensorSpec([], tf.float32)
        self.train = tf.function(self._train, input_signature=[signature, rate], autograph=False)
        self.evaluate = tf.function(self._evaluate, input_signature=[signature], autograph=False)

    def _train(self, batch: Batch, rate: tf.Tensor) -> StepResult:
        step = self.global_step.read_value()
        with checks.collect() as flags:
            result = self._model(batch, with_losses=True, training=True, step=step)
            gradients = tf.gradients(result.objective, list(self._trainable.values()))
            reached = {
                name: tf.convert_to_tensor(gradient)
                for name, gradient in zip(self._trainable, gradients, strict=True)
                if gradient is not None
            }
            norm = tf.linalg.global_norm(list(reached.values()))
            checks.forbid(
                ~tf.math.is_finite(result.objective + norm),
                "the loss or its gradient is not finite; check the data for NaN, or lower the learning rate",
            )
        shrink = self._clip_global_norm / tf.maximum(norm, self._clip_global_norm) if self._clip_global_norm else None
        for name, gradient in reached.items():
            self._optimizer.update(
                name, self._trainable[name], gradient if shrink is None else gradient * shrink, rate, step
            )
        self.global_step.assign_add(1)
        return _step_result(result, flags)

    def _evaluate(self, batch: Batch) -> StepResult:
        with checks.collect() as flags:
            return _step_result(self._model(batch, with_losses=True), flags)


def _step_result(result: NetworkOutput, flags: checks.Checks) -> StepResult:
    return StepResult({name: (loss.total, loss.count) for name, loss in result.losses.items()}, flags)
