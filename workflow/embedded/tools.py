"""Helpers that recipes import by name."""

import types
from typing import Any

from . import global_settings as gs
from .delayed_ops import try_get
from .hash import get_object_state
from .job_path import AbstractPath

__all__ = ["extract_paths", "find_paths", "sis_hash", "try_get"]

_LEAVES = (type(None), bool, int, float, complex, str, bytes, type, types.FunctionType, types.ModuleType)


def sis_hash(value: Any) -> str:
    return gs.SIS_HASH(value)


def extract_paths(value: Any) -> set[AbstractPath]:
    return set(find_paths(value))


def find_paths(value: Any) -> list[AbstractPath]:
    """All paths that can be reached from `value`, in a stable order. A job stands for its own attributes."""
    found: dict[AbstractPath, None] = {}
    seen: dict[int, Any] = {}  # Holds each object, so that its id is not reused.
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, _LEAVES) or id(item) in seen:
            continue
        seen[id(item)] = item
        if isinstance(item, AbstractPath):
            found[item] = None
        elif isinstance(item, dict):
            stack += [
                part for key, part in reversed(item.items()) if not (isinstance(key, str) and key.startswith("_sis_"))
            ]
        elif isinstance(item, list | tuple | set | frozenset):
            stack += reversed(list(item))
        else:
            stack.append(get_object_state(item))
    return list(found)
