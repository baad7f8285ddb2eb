"""What all of dimflow's jobs have in common."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from sisyphus import Job, Task
from sisyphus.delayed_ops import DelayedBase

from dimflow.engine.runtime import start_tensorflow
from dimflow.jobs.hashing import without_defaults
from dimflow.workflow.workspace import JobFolder


@dataclass(frozen=True, kw_only=True)
class Resources:
    """What a job asks its engine for: cores, GPUs, memory in GB and time in hours."""

    cpu: int = 1
    gpu: int = 0
    mem: float = 2
    time: float = 2


ONE_CORE = Resources()


class DimflowJob(Job):
    """A job with one task, `run`, which is safe to start again after an interruption.

    Arguments that are left at their default stay out of the hash, so a new option moves no id. In return a default
    never changes, unless `__sis_version__` is raised with it.
    """

    unhashed: ClassVar[tuple[str, ...]] = ("resources",)  # These change the cost of a run, never its result.
    resources: Resources | None = None  # None makes it a mini task, which runs beside the manager.

    @classmethod
    def hash(cls, parsed_args: dict[str, Any]) -> str:
        parameters = inspect.signature(cls.__init__).parameters.values()
        defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
        hashed = {name: value for name, value in parsed_args.items() if name not in cls.unhashed}
        return super().hash(without_defaults(hashed, defaults, f"{cls.__name__}: "))

    def tasks(self) -> Iterator[Task]:
        if self.resources is None:
            yield Task("run", resume="run", mini_task=True)
        else:
            yield Task("run", resume="run", rqmt=vars(self.resources).copy())

    def start_engine(self) -> None:
        """Start TensorFlow on the cores that were granted, which settings or `update_rqmt` may have changed."""
        submissions = JobFolder(str(Path.cwd().parent)).submissions("run").get(1, [{}])
        threads = start_tensorflow(int(submissions[-1].get("cpu", (self.resources or ONE_CORE).cpu)))
        print(f"TensorFlow runs on {threads} thread{'s' * (threads != 1)}", flush=True)


def resolved(value: Any) -> Any:
    """A copy of nested dicts and lists with each path and variable replaced by its value."""
    if isinstance(value, DelayedBase):
        return value.get()
    if isinstance(value, Mapping):
        return {key: resolved(item) for key, item in value.items()}
    return type(value)(map(resolved, value)) if type(value) in (list, tuple) else value
