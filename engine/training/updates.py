"""Turning a gradient into new parameters: noise, clipping and the optimizer."""

import tensorflow as tf

from dimflow.engine.training.devices import Devices
from dimflow.engine.training.optimizers import make_optimizer
from dimflow.engine.training.options import UpdateOptions
from dimflow.engine.training.steps import Steps, unflatten

_NOISE_SEED = 0x6E6F697365


class Updates:
    def __init__(self, steps: Steps, options: UpdateOptions, devices: Devices, seed: int) -> None:
        self._steps, self._options, self._devices, self._seed = steps, options, devices, seed
        self._optimizer = make_optimizer(options)
        with devices.strategy.scope():
            self._slots = {
                name: {slot: tf.Variable(tf.zeros(variable.shape), trainable=False) for slot in self._optimizer.slots}
                for name, variable in steps.trainable.items()
            }
        self.state = {f"{name}/{slot}": each for name, slots in self._slots.items() for slot, each in slots.items()}
        flat, rate, count = tf.TensorSpec([None]), tf.TensorSpec([]), tf.TensorSpec([], tf.int64)
        self.apply = tf.function(self._apply, input_signature=[flat, rate, count, count], autograph=False)
        self.set_statistics = tf.function(self._set_statistics, input_signature=[flat], autograph=False)

    def _apply(self, gradient: tf.Tensor, rate: tf.Tensor, step: tf.Tensor, count: tf.Tensor) -> None:
        def on_replica(place: int) -> None:
            for name, each in self._conditioned(gradient, step).items():
                self._optimizer.update(
                    self._steps.trainable[name], self._slots[name], each, rate, tf.cast(count, tf.float32)
                )

        self._devices.run(on_replica)

    def _conditioned(self, gradient: tf.Tensor, step: tf.Tensor) -> dict[str, tf.Tensor]:
        options = self._options
        if options.gradient_noise:
            seed = tf.stack([tf.constant(self._seed ^ _NOISE_SEED, tf.int64), step])
            gradient += tf.random.stateless_truncated_normal(
                tf.shape(gradient), seed, stddev=float(options.gradient_noise)
            )
        if limit := options.gradient_clip:
            gradient = tf.clip_by_value(gradient, -limit, limit)
        by_name = unflatten(gradient, self._steps.trainable)
        gradients = [by_name[name] for name in self._steps.reached]
        if limit := options.gradient_clip_norm:
            gradients = [tf.clip_by_norm(each, limit) for each in gradients]
        if limit := options.gradient_clip_global_norm:
            gradients, _ = tf.clip_by_global_norm(gradients, limit)
        return dict(zip(self._steps.reached, gradients, strict=True))

    def _set_statistics(self, flat: tf.Tensor) -> None:
        def on_replica(place: int) -> None:
            for name, values in unflatten(flat, self._steps.statistics).items():
                tf.raw_ops.AssignVariableOp(resource=self._steps.statistics[name].handle, value=values)

        self._devices.run(on_replica)
