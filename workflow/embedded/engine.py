"""Engines start workers. The manager decides what runs, and an engine where."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dimflow.common.options import choose
from dimflow.workflow.workspace import TaskFiles

from .task import Task

Requirements = dict[str, Any]


@dataclass(frozen=True)
class Launch:
    """One worker to start."""

    call: list[str]
    files: TaskFiles
    rqmt: Requirements


class EngineBase(ABC):
    name: str

    def get_used_engine(self, name: str | None) -> "EngineBase":
        """The engine that serves the requirement `engine`."""
        return self

    def get_default_rqmt(self, task: Task) -> Requirements:
        return {"cpu": 1, "mem": 1, "time": 1}

    def reset_cache(self) -> None:  # noqa: B027 (optional for subclasses)
        """Look again at what is running."""

    @abstractmethod
    def is_active(self, files: TaskFiles) -> bool:
        """Whether a worker that this engine started for the task has not ended yet."""

    @abstractmethod
    def has_room(self, rqmt: Requirements) -> bool:
        """Whether one more worker can start now. Raises ConfigError if that can never be."""

    @abstractmethod
    def submit(self, launch: Launch) -> bool:
        """Start a worker. Returns False if another manager was first."""

    def adopt(self, files: TaskFiles, rqmt: Requirements) -> None:  # noqa: B027 (optional for subclasses)
        """Count a worker that an earlier manager started."""


class EngineSelector:
    """Routes each task by its requirement `engine`; mini tasks ask for "short"."""

    def __init__(self, engines: Mapping[str, EngineBase], default_engine: str) -> None:
        self.engines, self.default_engine = engines, default_engine

    def get_used_engine(self, name: str | None) -> EngineBase:
        return choose("engine", name or self.default_engine, self.engines)

    def reset_cache(self) -> None:
        for engine in self.engines.values():
            engine.reset_cache()


Engine = EngineBase | EngineSelector
