"""What the manager prints: plain lines, which suit a terminal and a log alike."""

import os
import sys
import time
import traceback
from collections.abc import Collection, Iterable

from sisyphus import Job, gs
from sisyphus.graph import OutputTarget

from dimflow.common.errors import DimflowError
from dimflow.workflow.observer import JobStatus
from dimflow.workflow.planner import FAILED, State
from dimflow.workflow.workspace import TaskFiles

_LOG_LINES = 30
_PROGRESS_SECONDS = 30
_FAILURES = {
    State.ERROR: ("failed", "-co", "{error} and {log}"),
    State.RETRY_ERROR: ("was interrupted again and again without progress", "-co", "{log}"),
    State.INTERRUPTED_NOT_RESUMABLE: ("was interrupted and cannot resume", "-cio", "{log}"),
}


def display_name(item: Job | OutputTarget) -> str:
    return min(item.get_aliases() or [item.job_id()]) if isinstance(item, Job) else item.name


class View:
    def __init__(self) -> None:
        self._start_times: dict[Job, float] = {}
        self._last_line = time.monotonic()
        self._finished = 0

    def started(self, job: Job, files: TaskFiles) -> None:
        self._start_times.setdefault(job, time.monotonic())
        task = "" if (files.task, files.task_id) == ("run", 1) else f" ({files.task} {files.task_id})"
        self._line("started", display_name(job) + task)

    def finished(self, job: Job) -> None:
        self._finished += 1
        started = self._start_times.pop(job, None)
        self._line("finished", display_name(job) + (f" in {time.monotonic() - started:.1f} s" if started else ""))

    def progress(self, running: Iterable[Job]) -> None:
        if time.monotonic() - self._last_line >= _PROGRESS_SECONDS:
            fractions = {job: job.completed_fraction() for job in running}
            names = [
                display_name(job) + (f" {done:.0%}" if done is not None else "") for job, done in fractions.items()
            ]
            self._line("running", ", ".join(names))

    def failed(self, status: JobStatus) -> None:
        files = status.files_in(*FAILED)[0]
        what, flag, remove = _FAILURES[status.state]
        paths = {"log": os.path.relpath(files.log, gs.BASE_DIR), "error": os.path.basename(files.error)}
        lines = [f"{display_name(status.job)} {what}. The end of {paths['log']}:"]
        lines += [f"  | {line}" for line in files.log_tail(_LOG_LINES)]
        remove = remove.format(log=os.path.basename(files.log), error=paths["error"])
        lines.append(f"  To start it afresh, run the manager with {flag}. To retry in place, remove {remove} there.")
        print("error:", "\n".join(lines), file=sys.stderr, flush=True)

    def crashed(self, item: Job | OutputTarget, error: Exception) -> None:
        detail = str(error) if isinstance(error, DimflowError) else "\n" + "".join(traceback.format_exception(error))
        print(f"error: {display_name(item)}: {detail.rstrip()}", file=sys.stderr, flush=True)

    def summary(self, unfinished: Collection[Job | OutputTarget], *, failures: int) -> None:
        if not unfinished and not failures:
            self._line("done", f"{_count(self._finished)} ran" if self._finished else "everything was finished already")
            return
        for item in unfinished:
            for path in item._sis_inputs if isinstance(item, Job) else item.required:
                if (path.creator is None or path.creator._sis_finished()) and not path.available():
                    print(f"error: {display_name(item)} needs {path.get_path()}, which is missing", file=sys.stderr)
        blocked = sum(isinstance(item, Job) for item in unfinished)
        self._line("stopped", f"{_count(self._finished)} ran, {failures} failed and {blocked} could not start")

    def _line(self, event: str, text: str) -> None:
        self._last_line = time.monotonic()
        print(f"{time.strftime('%H:%M:%S')} {event:<8} {text}", flush=True)


def _count(jobs: int) -> str:
    return f"{jobs} job" + "s" * (jobs != 1)
