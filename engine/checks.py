"""Run-time checks. They leave a step as flags and are raised outside it, because XLA drops assert ops."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from dimflow.engine.errors import CheckError

if TYPE_CHECKING:
    from dimflow.engine.tensor import Tensor

T = TypeVar("T")


class Rule(NamedTuple):
    message: str
    fatal: bool  # Otherwise breaking it gives a warning.


@dataclass(frozen=True)
class Checks:
    """The checks of one step, to return from a `tf.function`. Each flag is a scalar or has one value a sequence."""

    rules: list[Rule]
    violations: list[tf.Tensor]

    def __tf_flatten__(self) -> tuple[tuple[Rule, ...], tuple[tf.Tensor, ...]]:
        return tuple(self.rules), tuple(self.violations)

    @classmethod
    def __tf_unflatten__(cls, metadata: tuple[Rule, ...], components: tuple[Any, ...]) -> "Checks":
        return cls(list(metadata), list(components))

    def __iter__(self) -> Iterator[tuple[Rule, tf.Tensor]]:
        return zip(self.rules, self.violations, strict=True)

    def passed(self) -> tf.Tensor:
        return tf.logical_not(tf.reduce_any([False, *(tf.reduce_any(flag) for rule, flag in self if rule.fatal)]))

    def of_first(self, count: int) -> "Checks":
        """Without the rows that only fill up a batch."""
        return Checks(self.rules, [flag[:count] if flag.shape.rank else flag for flag in self.violations])

    def raise_first(self, describe: Callable[[int], str] = "sequence {} of the batch".format) -> None:
        """Log the warnings and raise the first error, if any. `describe` names a sequence from its place."""
        for rule, flag in self:
            violated = np.asarray(flag)
            for place in np.flatnonzero(violated).tolist():
                message = f"{describe(place)}: {rule.message}" if violated.ndim else rule.message
                if rule.fatal:
                    raise CheckError(message)
                logging.warning("warning: %s", message)


_collector: ContextVar[Checks | None] = ContextVar("collector", default=None)
_place: ContextVar[str] = ContextVar("place", default="")
_conditions: ContextVar[tuple["Tensor", ...]] = ContextVar("conditions", default=())


@contextmanager
def _set(variable: ContextVar[Any], value: T) -> Iterator[T]:
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)


def collect() -> AbstractContextManager[Checks]:
    """Gather the checks of the ops that run in this block."""
    return _set(_collector, Checks([], []))


def located(place: str) -> AbstractContextManager[str]:
    """Make the checks in this block say where they are."""
    return _set(_place, f"{place}: ")


def only_where(condition: "Tensor") -> AbstractContextManager[object]:
    """Excuse the positions whose results this block computes but nobody uses."""
    return _set(_conditions, (*_conditions.get(), condition))


def conditions() -> tuple["Tensor", ...]:
    return _conditions.get()


def forbid(violation: tf.Tensor, message: str, *, fatal: bool = True) -> None:
    """Fail with `message` where `violation`, a bool of shape [] or [batch], is true."""
    record(Rule(_place.get() + message, fatal), violation)


def record(rule: Rule, violation: tf.Tensor) -> None:
    if (checks := _collector.get()) is not None:
        checks.rules.append(rule)
        checks.violations.append(violation)
    elif tf.executing_eagerly():
        Checks([rule], [violation]).raise_first()
    elif rule.fatal:
        tf.debugging.Assert(tf.logical_not(tf.reduce_any(violation)), [rule.message])
