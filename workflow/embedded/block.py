"""Named groups of jobs. They show in `sis graph`, and have no effect on ids."""

import functools
from collections.abc import Callable
from contextvars import ContextVar, Token
from typing import Any, Self

from . import global_settings as gs

current_block: ContextVar[str] = ContextVar("block", default="")  # Each async config has its own.


class Block:
    """A group that can be entered again and again, as `sub_block` returns it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._entries: list[Token[str]] = []

    def sub_block(self, name: str) -> "Block":
        return Block(f"{self.name}/{name}")

    def __enter__(self) -> Self:
        self._entries.append(current_block.set(self.name))
        return self

    def __exit__(self, *exception: object) -> None:
        current_block.reset(self._entries.pop())

    def __sis_state__(self) -> dict[str, str]:
        return {"name": self.name}


def sub_block(name: str) -> Block:
    return Block(f"{outer}/{name}" if (outer := current_block.get()) else name)


def set_root_block(name: str) -> None:
    current_block.set(name)


class block:
    """A context manager or a decorator. With `cache`, a decorated function runs once for each hash of its arguments."""

    def __init__(self, name: str | None = None, cache: bool = False) -> None:
        self.name, self.cache = name, cache

    def __enter__(self) -> None:
        self._block = sub_block(str(self.name)).__enter__()

    def __exit__(self, *exception: object) -> None:
        self._block.__exit__()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        results: dict[str, Any] = {}

        @functools.wraps(function)
        def grouped(*args: Any, **kwargs: Any) -> Any:
            with sub_block(self.name or function.__name__):
                if not self.cache:
                    return function(*args, **kwargs)
                key = gs.SIS_HASH((getattr(getattr(function, "__self__", None), "__dict__", None), args, kwargs))
                if key not in results:
                    results[key] = function(*args, **kwargs)
                return results[key]

        return grouped
