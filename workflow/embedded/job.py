"""Jobs: the nodes of the graph, each identified by its class and the hash of its arguments."""

from __future__ import annotations

import copy
import functools
import inspect
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

from dimflow.common.errors import ConfigError
from dimflow.workflow.workspace import JobFolder, check_relative_name

from . import global_settings as gs
from .job_path import AbstractPath, Path, Variable
from .task import Task
from .tools import find_paths, sis_hash

_ID_SUFFIX = re.compile(r"[A-Za-z0-9._/-]+")
created_jobs: dict[str, Job] = {}


class JobSingleton(type):
    """Makes each id one object: constructing a job again returns the first."""

    def __call__(cls: Any, *args: Any, sis_tags: set[str] | None = None, **kwargs: Any) -> Any:
        try:
            bound = _signature(cls).bind(None, *args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{cls.__name__}(): {error}") from None
        bound.apply_defaults()
        arguments = dict(list(bound.arguments.items())[1:])
        suffix = cls.hash(dict(arguments))
        if not isinstance(suffix, str) or not _ID_SUFFIX.fullmatch(suffix) or ".." in suffix.split("/"):
            raise ConfigError(f"{cls.__name__}.hash() must return letters, digits and .-_/ only, not {suffix!r}")
        job_id = f"{cls.__module__.removeprefix('recipe.').replace('.', '/')}/{cls.__name__}.{suffix}"
        if (job := created_jobs.get(job_id)) is None:
            job = cls.__new__(cls)
            job._sis_init(job_id, arguments, *copy.deepcopy((args, kwargs)))
            created_jobs[job_id] = job
        job._sis_tags.update(sis_tags or ())
        job._sis_alias_prefixes.add(gs.ALIAS_AND_OUTPUT_SUBDIR)
        return job


@functools.cache
def _signature(cls: type[Job]) -> inspect.Signature:
    return inspect.signature(cls.__init__)


class Job(metaclass=JobSingleton):
    """Subclasses declare outputs in `__init__` and yield their `tasks`. Inputs are found among the arguments."""

    __sis_version__: ClassVar[Any] = None
    __sis_hash_exclude__: ClassVar[Mapping[str, Any]] = {}
    __sis_hash_overwrite__: ClassVar[Sequence[tuple[str, Any, Any]]] = ()

    def __init__(self) -> None:
        """Subclasses need not call this."""

    def _sis_init(self, job_id: str, arguments: dict[str, Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self._sis_id_cache, self._sis_kwargs = job_id, arguments
        self._sis_inputs: dict[AbstractPath, None] = {}
        self._sis_outputs: dict[str, AbstractPath] = {}
        self._sis_output_dirs: list[str] = []
        self._sis_aliases: set[str] = set()
        self._sis_alias_prefixes: set[str] = set()
        self._sis_tags: set[str] = set()
        self._sis_rqmt_changes: dict[str, tuple[dict[str, Any], bool]] = {}
        self._sis_is_finished = False
        type(self).__init__(self, *args, **kwargs)
        for path in find_paths([arguments, vars(self)]):
            if path.creator is not self:
                self.add_input(path)

    @classmethod
    def hash(cls, parsed_args: dict[str, Any]) -> str:
        """The last part of the id. Overrides mostly remove what does not change the result, then call this."""
        excluded = cls.__sis_hash_exclude__
        hashed = {name: value for name, value in parsed_args.items() if name not in excluded or excluded[name] != value}
        for name, old, new in cls.__sis_hash_overwrite__:
            if name in hashed and hashed[name] == old:
                hashed[name] = new
        return sis_hash(hashed if cls.__sis_version__ is None else (hashed, cls.__sis_version__))

    def job_id(self) -> str:
        return self._sis_id_cache

    def tasks(self) -> Iterator[Task]:
        yield Task("run")

    def output_path(self, filename: str, directory: bool = False, cached: bool = False) -> Path:
        path = self._sis_outputs[filename] = Path(filename, self, cached)
        if directory:
            self._sis_output_dirs.append(filename)
        return path

    def output_var(self, filename: str, pickle: bool = False, backup: Any = None) -> Variable:
        variable = self._sis_outputs[filename] = Variable(filename, self, pickle, backup)
        return variable

    def add_input(self, path: AbstractPath) -> AbstractPath:
        """Wait for one more path, without changing the id."""
        self._sis_inputs[path] = None
        return path

    def add_alias(self, alias: str) -> Self:
        self._sis_aliases.add(check_relative_name("alias", alias))
        return self

    def get_aliases(self) -> set[str] | None:
        return self._sis_aliases or None

    def update_rqmt(self, task_name: str, rqmt: Mapping[str, Any]) -> Self:
        self._sis_rqmt_changes[task_name] = dict(rqmt), False
        return self

    def set_rqmt(self, task_name: str, rqmt: Mapping[str, Any]) -> Self:
        self._sis_rqmt_changes[task_name] = dict(rqmt), True
        return self

    def path_available(self, path: AbstractPath) -> bool:
        """Override this to offer an output before the job ends."""
        return self._sis_finished()

    def completed_fraction(self) -> float | None:
        """Progress from 0 to 1. While it rises, an interrupted task never runs out of retries."""
        return None

    def _sis_id(self) -> str:
        return self._sis_id_cache

    def _sis_hash(self) -> bytes:
        return self._sis_id_cache.encode()

    def _sis_path(self, path_type: str | None = None) -> str:
        return os.path.join(gs.WORK_DIR, self._sis_id_cache, *filter(None, [path_type]))

    def _sis_folder(self) -> JobFolder:
        return JobFolder(os.path.join(gs.BASE_DIR, self._sis_path()))

    def _sis_finished(self) -> bool:
        self._sis_is_finished = self._sis_is_finished or self._sis_folder().is_finished()
        return self._sis_is_finished

    def _sis_tasks(self) -> list[Task]:
        tasks = list(self.tasks())
        for task in tasks:
            if not isinstance(task, Task):
                raise ConfigError(f"{self}: tasks() must yield Task objects, not {task!r}")
            if not callable(getattr(self, task.name(), None)):
                raise ConfigError(f'{self} has a task "{task.name()}", but no method of that name')
            changes, replace = self._sis_rqmt_changes.get(task.name(), ({}, False))
            task._rqmt = changes if replace else task._rqmt | changes
        return tasks

    def _sis_setup_directory(self) -> None:
        creators = {path.creator.job_id(): path.creator._sis_folder() for path in self._sis_inputs if path.creator}
        info = [f"TAG: {tag}" for tag in sorted(self._sis_tags)]
        info += [f"INPUT: {path.get_path()}" for path in self._sis_inputs]
        info += [f"PARAMETER: {name}: {value!r}" for name, value in self._sis_kwargs.items()]
        info += [f"ALIAS: {alias}" for alias in sorted(self._sis_aliases)]
        self._sis_folder().set_up(self, info, self._sis_output_dirs, creators)

    def __sis_state__(self) -> dict[str, Any]:
        return vars(self)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return f"Job<{self._sis_path()}>"
