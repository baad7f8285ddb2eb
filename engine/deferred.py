"""Modules that are imported on first use, so that a model can be defined, hashed and pickled without TensorFlow."""

import importlib
from typing import TYPE_CHECKING, Any


class _Deferred:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # Tools that look at every object must not start the import.
            raise AttributeError(attribute)
        return getattr(importlib.import_module(self._name), attribute)


if TYPE_CHECKING:
    import tensorflow as tf

    from dimflow.engine import loops, ops, recurrent
else:
    tf = _Deferred("tensorflow")
    loops, ops, recurrent = (_Deferred(f"dimflow.engine.{name}") for name in ("loops", "ops", "recurrent"))

__all__ = ["loops", "ops", "recurrent", "tf"]
