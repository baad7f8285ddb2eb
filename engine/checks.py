"""Run-time checks. They leave a step as flags and are raised outside it, because XLA drops assert ops."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from dimflow.engine.errors import CheckError


@dataclass(frozen=True)
class Checks:
    """The checks of one step, to return from a `tf.function`. Each flag is a scalar or has one value a sequence."""

    messages: list[str]
    violations: list[tf.Tensor]

    def __tf_flatten__(self) -> tuple[tuple[str, ...], tuple[tf.Tensor, ...]]:
        return tuple(self.messages), tuple(self.violations)

    @classmethod
    def __tf_unflatten__(cls, metadata: tuple[str, ...], components: tuple[Any, ...]) -> "Checks":
        return cls(list(metadata), list(components))

    def passed(self) -> tf.Tensor:
        return tf.logical_not(tf.reduce_any([False, *(tf.reduce_any(flag) for flag in self.violations)]))

    def raise_first(self, describe: Callable[[int], str] = "sequence {} of the batch".format) -> None:
        """Raise the first violation, if any. `describe` names a sequence from its place in the batch."""
        for message, flag in zip(self.messages, self.violations, strict=True):
            violated = np.asarray(flag)
            if violated.any():
                raise CheckError(f"{describe(int(violated.argmax()))}: {message}" if violated.ndim else message)


_collector: ContextVar[Checks | None] = ContextVar("collector", default=None)
_place: ContextVar[str] = ContextVar("place", default="")


@contextmanager
def collect() -> Iterator[Checks]:
    """Gather the checks of the ops that run in this block."""
    checks = Checks([], [])
    token = _collector.set(checks)
    try:
        yield checks
    finally:
        _collector.reset(token)


@contextmanager
def located(place: str) -> Iterator[None]:
    """Make the checks in this block say where they are."""
    token = _place.set(f"{place}: ")
    try:
        yield
    finally:
        _place.reset(token)


def forbid(violation: tf.Tensor, message: str) -> None:
    """Fail with `message` where `violation`, a bool of shape [] or [batch], is true."""
    message = _place.get() + message
    if (checks := _collector.get()) is not None:
        checks.messages.append(message)
        checks.violations.append(violation)
    elif tf.executing_eagerly():
        Checks([message], [violation]).raise_first()
    else:
        tf.debugging.Assert(tf.logical_not(tf.reduce_any(violation)), [message])
