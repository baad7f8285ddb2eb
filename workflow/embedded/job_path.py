"""Files in the graph: paths, and variables whose value is stored in one."""

from __future__ import annotations

import gzip
import os
import pathlib
import pickle as pickling
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Self

from dimflow.common.errors import InputError
from dimflow.common.files import atomic_path
from dimflow.common.literals import parse_literal

from . import global_settings as gs
from .delayed_ops import DelayedBase, VariableNotSet
from .hash import sis_hash_helper

if TYPE_CHECKING:
    from .job import Job

__all__ = ["AbstractPath", "NoBackup", "Path", "Variable", "VariableNotSet"]


class AbstractPath(DelayedBase):
    """`path` lies in the output folder of its `creator`. Without one, it is an outside file.

    A `hash_overwrite` is hashed in place of the location. The content of the file never is.
    """

    def __init__(
        self,
        path: str,
        creator: Job | None = None,
        cached: bool = False,
        hash_overwrite: str | tuple[Job | str | None, str] | None = None,
        tags: Iterable[str] | None = None,
        available: Callable[[Any], bool] | None = None,
    ) -> None:
        if not isinstance(path, str):
            raise TypeError(f"a Path takes its location as a str, not as a {type(path).__name__}: {path!r}")
        self.path, self.creator, self.cached = path, creator, cached
        self.hash_overwrite = hash_overwrite
        self.tags = set(tags or ())
        self._available = available

    def get_path(self) -> str:
        if self.creator is None:
            return os.path.join(gs.BASE_DIR, self.path)
        return os.path.join(gs.BASE_DIR, self.creator._sis_path("output"), self.path)

    def get(self) -> Any:
        return self.get_path()

    def available(self) -> bool:
        if self._available is not None:
            return self._available(self)
        return os.path.exists(self.get_path()) if self.creator is None else self.creator.path_available(self)

    def is_set(self) -> bool:
        return True

    def _hash_key(self) -> tuple[Job | str | None, str]:
        if self.hash_overwrite is None:
            return self.creator, self.path
        return (None, self.hash_overwrite) if isinstance(self.hash_overwrite, str) else self.hash_overwrite

    def _sis_hash(self) -> bytes:
        creator, path = self._hash_key()
        origin = creator if creator is None or isinstance(creator, str) else f"{creator.job_id()}/output"
        return b"(Path, " + sis_hash_helper((origin, path)) + b")"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and (self.creator, self.path) == (other.creator, other.path)

    def __hash__(self) -> int:
        return hash((self.creator, self.path))

    def __lt__(self, other: AbstractPath) -> bool:
        return self.get_path() < other.get_path()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.get_path()}>"

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def __getstate__(self) -> dict[str, Any]:
        """Without its creator, so that a pickled job does not drag all its ancestors along."""
        return vars(self) | {"path": self.get_path(), "creator": None, "hash_overwrite": None, "_available": None}


class Path(AbstractPath):
    def __fspath__(self) -> str:
        return self.get_path()

    def get_cached_path(self) -> str:
        return self.get_path()

    def copy_append(self, suffix: str) -> Self:
        longer = self.__copy__()
        longer.path += suffix
        if self.hash_overwrite is not None:
            creator, path = self._hash_key()
            longer.hash_overwrite = creator, path + suffix
        return longer

    def join_right(self, name: str) -> Self:
        return self.copy_append(f"/{name}")


class NoBackup:
    """Says that a variable has no value to fall back on."""


class Variable(AbstractPath):
    """A value in a file: its `repr`, or a gzipped pickle."""

    def __init__(self, path: str, creator: Job | None = None, pickle: bool = False, backup: Any = NoBackup) -> None:
        super().__init__(path, creator)
        self.pickle, self.backup = pickle, backup

    def is_set(self) -> bool:
        return os.path.isfile(self.get_path())

    def get(self) -> Any:
        if not self.is_set():
            if self.backup is NoBackup:
                raise VariableNotSet(f"the variable {self.get_path()} has not been set")
            return self.backup
        content = pathlib.Path(self.get_path()).read_bytes()
        try:
            return pickling.loads(gzip.decompress(content)) if self.pickle else parse_literal(content)
        except ValueError as error:
            raise InputError(f"{self.get_path()}: not a Python literal ({error}); store it with pickle=True") from None

    def set(self, value: Any) -> None:
        with atomic_path(self.get_path()) as scratch:
            scratch.write_bytes(gzip.compress(pickling.dumps(value)) if self.pickle else f"{value!r}\n".encode())

    def __str__(self) -> str:
        return (
            str(self.get()) if self.is_set() or self.backup is not NoBackup else f"<unset variable {self.get_path()}>"
        )
