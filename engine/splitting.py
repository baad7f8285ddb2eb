"""Whether a training step may run as several, each on some sequences of the batch. Found out while tracing."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_objections: ContextVar[list[str] | None] = ContextVar("objections", default=None)


@contextmanager
def objections() -> Iterator[list[str]]:
    """Gather the reasons that the code in this block gives for keeping a batch whole. An outer block hears none."""
    found: list[str] = []
    token = _objections.set(found)
    try:
        yield found
    finally:
        _objections.reset(token)


def keep_batch_whole(reason: str) -> None:
    if (found := _objections.get()) is not None:
        found.append(reason)
