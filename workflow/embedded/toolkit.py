"""What recipes use as `tk`."""

import importlib
import os
from collections.abc import Callable
from typing import Any

from . import global_settings as gs
from .delayed_ops import Delayed
from .graph import OutputCall, OutputPath, OutputReport
from .graph import graph as sis_graph
from .job import Job
from .job_path import AbstractPath, Path, Variable

__all__ = [
    "AbstractPath",
    "Delayed",
    "Job",
    "Object",
    "Path",
    "Variable",
    "gs",
    "register_callback",
    "register_output",
    "register_report",
    "setup_path",
    "sis_graph",
    "uncached_path",
]


class Object:
    """Holds whatever attributes are set on it."""


def register_output(name: str, value: AbstractPath) -> None:
    """Make `value` a target, and link it as `output/<name>`."""
    if not isinstance(value, AbstractPath):
        raise TypeError(f'the output "{name}" must be a tk.Path or tk.Variable, not a {type(value).__name__}')
    sis_graph.add_target(OutputPath(name, value))


def register_callback(f: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    """Call `f` once in each run of the manager, when the paths among its arguments are available."""
    sis_graph.add_target(OutputCall(f, args, kwargs))


def register_report(
    name: str, values: Any, template: str | None = None, required: Any = None, update_frequency: float = 300
) -> OutputReport:
    """Rewrite `output/<name>` every so many seconds and at the end, from a template, a callable or plain values."""
    report = OutputReport(gs.ALIAS_AND_OUTPUT_SUBDIR + name, values, template, required, update_frequency)
    sis_graph.add_target(report)
    return report


def uncached_path(path: Any) -> str:
    return path.get_path() if isinstance(path, AbstractPath) else str(path)


def setup_path(package: str) -> Callable[..., Path]:
    """A factory for paths inside `package`, whose hashes do not depend on where that is installed."""
    folder = next(iter(importlib.import_module(package).__path__))

    def package_path(path: str, **options: Any) -> Path:
        options.setdefault("hash_overwrite", f"{package.replace('.', '/')}/{path}")
        return Path(os.path.join(folder, path), **options)

    return package_path
