"""Handing startable tasks to their engines as room comes free."""

import socket
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from sisyphus import Job, Task, gs
from sisyphus.engine import Engine, EngineBase, Launch, Requirements

from dimflow.workflow.observer import JobStatus, observe_task
from dimflow.workflow.planner import STARTABLE, State
from dimflow.workflow.requirements import requirements
from dimflow.workflow.workspace import TaskFiles


@dataclass(frozen=True)
class Request:
    job: Job
    task: Task
    files: TaskFiles
    engine: EngineBase
    rqmt: Requirements


class Dispatcher:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # One queue for each kind of request, so that a full engine costs one look at each kind, not at each task.
        self._queues: dict[tuple[EngineBase, str], deque[Request]] = {}
        self._queued: set[TaskFiles] = set()
        self._set_up: set[Job] = set()

    def __bool__(self) -> bool:
        return bool(self._queued)

    def add(self, status: JobStatus) -> None:
        """Queue what can start of a job's current task, and count what already runs."""
        if status.task is None or not status.files_in(State.RUNNING, *STARTABLE):
            return
        engine = self._engine.get_used_engine(status.task.rqmt().get("engine"))
        rqmt = requirements(status.task, engine)
        for files in status.files_in(State.RUNNING):
            engine.adopt(files, rqmt)
        for files in status.files_in(*STARTABLE):
            if files not in self._queued:
                engine.has_room(rqmt)  # Refuses now what could never start.
                self._queued.add(files)
                self._queues.setdefault((engine, repr(rqmt)), deque()).append(
                    Request(status.job, status.task, files, engine, rqmt)
                )

    def take_fitting(self) -> Iterator[Request]:
        """Yield the requests for which there is room. Start each before taking the next."""
        for key, queue in list(self._queues.items()):
            while queue and queue[0].engine.has_room(queue[0].rqmt):
                self._queued.remove(queue[0].files)
                yield queue.popleft()
            if not queue:
                del self._queues[key]

    def start(self, request: Request) -> bool:
        """Returns False if another manager has started the task while it was queued."""
        job, files = request.job, request.files
        if job._sis_finished() or observe_task(job, request.task, files, self._engine) not in STARTABLE:
            return False
        if job not in self._set_up:
            job._sis_setup_directory()
            self._set_up.add(job)
        call = [*gs.SIS_COMMAND, "worker", job._sis_path(), files.task, str(files.task_id)]
        progress = job.completed_fraction()
        if not request.engine.submit(Launch(gs.worker_wrapper(job, files.task, call), files, request.rqmt)):
            return False
        record = {
            "engine_name": request.engine.name,
            "engine_info": socket.gethostname(),
            "completed_fraction": progress,
        }
        files.folder.record_submission(files.task, [files.task_id], request.rqmt | record)
        return True
