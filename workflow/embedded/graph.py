"""Targets: what the configs ask for. Only the jobs that a target needs are run."""

import os
import pprint
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from dimflow.common.errors import ConfigError
from dimflow.common.files import write_text
from dimflow.common.graphs import dependency_order
from dimflow.workflow.workspace import check_relative_name, link

from . import global_settings as gs
from .job import Job
from .job_path import AbstractPath
from .tools import find_paths


class OutputTarget(ABC):
    def __init__(self, name: str, required: Any) -> None:
        self.name, self.required = name, find_paths(required)

    @abstractmethod
    def complete(self) -> None:
        """Called once in a run, when all required paths are available."""


class OutputPath(OutputTarget):
    def __init__(self, name: str, path: AbstractPath) -> None:
        super().__init__(check_relative_name("output", name), path)
        self.path = path

    def complete(self) -> None:
        for prefix in self.path.creator._sis_alias_prefixes if self.path.creator else [""]:
            link(os.path.join(gs.BASE_DIR, gs.OUTPUT_DIR, prefix, self.name), self.path.get_path())


class OutputCall(OutputTarget):
    def __init__(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        super().__init__(f"callback {getattr(function, '__name__', function)}", (args, kwargs))
        self._function, self._args, self._kwargs = function, args, kwargs

    def complete(self) -> None:
        self._function(*self._args, **self._kwargs)


class OutputReport(OutputTarget):
    def __init__(self, name: str, values: Any, template: str | None, required: Any, update_frequency: float) -> None:
        super().__init__(check_relative_name("report", name), values if required is None else required)
        self._values, self._template, self.update_frequency = values, template, update_frequency

    def complete(self) -> None:
        self.write()

    def write(self) -> None:
        if self._template:
            text = self._template.format(**self._values)
        else:
            text = str(self._values()) if callable(self._values) else pprint.pformat(self._values, width=140) + "\n"
        write_text(os.path.join(gs.BASE_DIR, gs.OUTPUT_DIR, self.name), text, durable=False)


class SISGraph:
    def __init__(self) -> None:
        self.targets: list[OutputTarget] = []
        self._outputs: dict[tuple[str, str], AbstractPath] = {}

    def add_target(self, target: OutputTarget) -> None:
        if isinstance(target, OutputPath):
            earlier = self._outputs.setdefault((gs.ALIAS_AND_OUTPUT_SUBDIR, target.name), target.path)
            if earlier != target.path:
                raise ConfigError(
                    f'the output "{target.name}" is registered twice: for {earlier!r} and {target.path!r}'
                )
        self.targets.append(target)

    def jobs(self) -> list[Job]:
        """All ancestors of the targets, each after its inputs."""
        return ancestors((path for target in self.targets for path in target.required), lambda job: True)


def ancestors(paths: Iterable[AbstractPath], look_behind: Callable[[Job], bool]) -> list[Job]:
    """The creators of `paths`, and in turn those of the inputs of each job that passes `look_behind`; inputs first."""

    def creators(paths: Iterable[AbstractPath]) -> list[Job]:
        return [path.creator for path in paths if path.creator is not None]

    return dependency_order(creators(paths), lambda job: creators(job._sis_inputs) if look_behind(job) else [])


graph = SISGraph()
