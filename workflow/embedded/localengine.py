"""Running workers side by side on this machine."""

import os
import subprocess
from dataclasses import dataclass

from dimflow.common.errors import ConfigError
from dimflow.workflow.liveness import LOCK_VARIABLE, is_alive, try_lock
from dimflow.workflow.workspace import TaskFiles

from . import global_settings as gs
from .engine import EngineBase, Launch, Requirements


@dataclass(frozen=True)
class _Worker:
    rqmt: Requirements
    gpus: list[str]
    process: subprocess.Popen[bytes] | None  # None for one that an earlier manager started


class LocalEngine(EngineBase):
    """Counts `cpus`, `gpus` and any other limit such as `mem`, but does not enforce them.

    Workers outlive the manager, and the next manager adopts them.
    """

    name = "local"

    def __init__(self, cpus: int = 1, gpus: int = 0, available_gpus: str = "", **limits: float) -> None:
        self.limits = {"cpu": cpus, "gpu": gpus, **limits}
        self._gpus = available_gpus.split(",") if available_gpus else [str(n) for n in range(int(self.limits["gpu"]))]
        self._workers: dict[TaskFiles, _Worker] = {}

    def reset_cache(self) -> None:
        self._workers = {
            files: worker
            for files, worker in self._workers.items()
            if (worker.process.poll() is None if worker.process else is_alive(files))
        }

    def is_active(self, files: TaskFiles) -> bool:
        return files in self._workers

    def has_room(self, rqmt: Requirements) -> bool:
        for name, limit in self.limits.items():
            if rqmt.get(name, 0) > limit:
                raise ConfigError(f"it needs {name}={rqmt[name]}, but the local engine in settings.py has only {limit}")
        requests = [rqmt, *(worker.rqmt for worker in self._workers.values())]
        return all(sum(each.get(name, 0) for each in requests) <= limit for name, limit in self.limits.items())

    def adopt(self, files: TaskFiles, rqmt: Requirements) -> None:
        self._workers.setdefault(files, _Worker(rqmt, self._free_gpus(rqmt), None))

    def submit(self, launch: Launch) -> bool:
        # The worker inherits the lock, so there is no moment at which it runs without holding it.
        lock = try_lock(launch.files)
        if lock is None:
            return False
        with lock:
            if launch.files.has_ended():
                return False
            gpus = self._free_gpus(launch.rqmt)
            environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ",".join(gpus), LOCK_VARIABLE: str(lock.fileno())}
            # Math libraries size their thread pools on import, which comes before the worker cleans up.
            environment["OMP_NUM_THREADS"] = str(max(int(launch.rqmt.get("cpu", 1)), 1))
            with open(launch.files.log, "ab") as log:
                process = subprocess.Popen(
                    launch.call,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=gs.BASE_DIR,
                    env=environment,
                    pass_fds=[lock.fileno()],
                    start_new_session=True,
                )
        self._workers[launch.files] = _Worker(launch.rqmt, gpus, process)
        return True

    def _free_gpus(self, rqmt: Requirements) -> list[str]:
        taken = {gpu for worker in self._workers.values() for gpu in worker.gpus}
        return [gpu for gpu in self._gpus if gpu not in taken][: int(rqmt.get("gpu", 0))]
