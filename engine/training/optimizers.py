"""Optimizers. Their state is named after the parameters, so that it can be stored beside them."""

from collections.abc import Callable, Mapping

import tensorflow as tf


class Adam:
    """Adam. With `weight_decay` it is AdamW: matrices and filters shrink by that share of the learning rate a step."""

    def __init__(
        self, *, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-16, weight_decay: float = 0.0
    ) -> None:
        self.beta1, self.beta2, self.epsilon, self.weight_decay = beta1, beta2, epsilon, weight_decay
        self.state: dict[str, tf.Variable] = {}

    def prepare(self, variables: Mapping[str, tf.Variable]) -> None:
        for name, variable in variables.items():
            for moment in ("m", "v"):
                self.state[f"{name}/{moment}"] = tf.Variable(tf.zeros_like(variable), trainable=False)

    def update(self, name: str, variable: tf.Variable, gradient: tf.Tensor, rate: tf.Tensor, step: tf.Tensor) -> None:
        """Apply one gradient. `step` counts from 0."""
        if self.weight_decay and variable.shape.rank > 1:
            variable.assign(variable * (1 - rate * self.weight_decay), read_value=False)
        updates = tf.cast(step + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self.state[f"{name}/m"].handle,
            v=self.state[f"{name}/v"].handle,
            beta1_power=self.beta1**updates,
            beta2_power=self.beta2**updates,
            lr=rate,
            beta1=self.beta1,
            beta2=self.beta2,
            epsilon=self.epsilon,
            grad=gradient,
        )


def _adamw(*, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8, weight_decay: float = 0.01) -> Adam:
    return Adam(beta1=beta1, beta2=beta2, epsilon=epsilon, weight_decay=weight_decay)


OPTIMIZERS: dict[str, Callable[..., Adam]] = {"adam": Adam, "adamw": _adamw}
