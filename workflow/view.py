"""What the manager prints: plain lines, which suit a terminal and a log alike."""

import os
import sys
import time
import traceback
from collections.abc import Collection, Iterable, Sequence

from sisyphus import Job, gs
from sisyphus.graph import OutputTarget

from dimflow.common.errors import DimflowError
from dimflow.workflow.bootstrap import place_in_config
from dimflow.workflow.dispatcher import Request
from dimflow.workflow.observer import JobStatus
from dimflow.workflow.planner import FAILED, State
from dimflow.workflow.wording import count, display_name, some_of
from dimflow.workflow.workspace import tail

_PROGRESS_SECONDS = 30
_FAILURES = {
    State.ERROR: ("failed", "-co", "{error} and {log}"),
    State.RETRY_ERROR: ("was interrupted again and again without progress", "-co", "{log}"),
    State.INTERRUPTED_NOT_RESUMABLE: ("was interrupted and cannot resume", "-cio", "{log}"),
}


def progress_note(job: Job) -> str:
    try:
        fraction, info = job.completed_fraction(), job.info()
    except Exception as error:  # They read files that the job is writing.
        return f" ({type(error).__name__} on asking for its progress)"
    return (f" {fraction:.0%}" if fraction is not None else "") + (f" ({info})" if info else "")


class View:
    def __init__(self) -> None:
        self._start_times: dict[Job, float] = {}
        self._states: dict[Job, State] = {}
        self._failures: dict[object, str] = {}  # their names
        self._last_line = time.monotonic()
        self._last_progress = ""
        self._finished = 0

    def has_failures(self) -> bool:
        return bool(self._failures)

    def last_state(self, job: Job) -> State:
        return self._states.get(job, State.WAITING)

    def started(self, request: Request) -> None:
        task, task_ids, job = request.task, request.task_ids, request.task._job
        self._start_times.setdefault(job, time.monotonic())
        self._states[job] = State.RUNNING if request.engine.is_local else State.QUEUE
        ids = str(task_ids[0]) if len(task_ids) == 1 else count(len(task_ids), "id")
        text = display_name(job) + ("" if (task.name(), task.task_ids()) == ("run", [1]) else f" ({task.name()} {ids})")
        if request.engine.is_local:
            self._line("started", text)
        else:
            wanted = [
                f"{name}={value:g}" for name in ("cpu", "gpu", "mem", "time") if (value := request.rqmt.get(name))
            ]
            self._line("queued", " ".join([text, "with", *wanted]))

    def finished(self, job: Job) -> None:
        self._finished += 1
        self._states.pop(job, None)
        self._failures.pop(job, None)
        started = self._start_times.pop(job, None)
        self._line("finished", display_name(job) + (f" in {time.monotonic() - started:.1f} s" if started else ""))

    def state(self, status: JobStatus) -> bool:
        """Report the state of an unfinished job if it has changed, and return whether it has."""
        job = status.job
        if self._states.get(job) == status.state:
            return False
        self._states[job] = status.state
        self._failures.pop(job, None)
        if status.state in FAILED:
            self._failures[job] = display_name(job)
            _error(f"{display_name(job)} {_missing_outputs(status) if status.missing_outputs else _failure(status)}")
        elif status.state == State.INTERRUPTED_RESUMABLE:
            self._line("resuming", f"{display_name(job)}, which was interrupted")
        elif status.state == State.HOLD:
            self._line("held", display_name(job))
        return True

    def progress(self, active: Sequence[Job]) -> None:
        if time.monotonic() - self._last_line < _PROGRESS_SECONDS:
            return
        running = [job for job in active if self._states.get(job) == State.RUNNING]
        parts = [some_of(display_name(job) + progress_note(job) for job in running)] if running else []
        if len(running) < len(active):
            parts.append(f"{count(len(active) - len(running), 'job')} in the queue")
        self._last_line = time.monotonic()
        if parts and (text := "; ".join(parts)) != self._last_progress:
            self._last_progress = text
            self._line("running" if running else "waiting", text)

    def crashed(self, item: Job | OutputTarget, error: BaseException) -> None:
        self._failures[item] = display_name(item)
        _error(f"{display_name(item)}: {_described(error)}")

    def config_failed(self, name: str, error: BaseException) -> None:
        self._failures[name] = name
        _error(f"{place_in_config(error) or f'{name}: '}{_described(error)}")

    def configs_left_waiting(self, names: Iterable[str]) -> None:
        for name in names:
            _error(f"the config {name} waits for a result that did not come")

    def warning(self, text: str) -> None:
        print(f"warning: {text}", file=sys.stderr, flush=True)

    def summary(self, unfinished: Collection[Job | OutputTarget]) -> None:
        ran = f"{count(self._finished, 'job')} ran"
        if not unfinished and not self._failures:
            self._line("done", ran if self._finished else "everything was finished already")
            return
        missing: dict[str, list[str]] = {}
        for item in unfinished:
            for path in item._sis_inputs if isinstance(item, Job) else item.required:
                if (
                    item not in self._failures
                    and not (path.creator and path.creator in unfinished)
                    and not path.available()
                ):
                    missing.setdefault(path.get_path(), []).append(display_name(item))
        for name, users in missing.items():
            _error(f"{some_of(users)} need{'s' * (len(users) == 1)} {name}, which is missing")
        blocked = sum(isinstance(item, Job) and item not in self._failures for item in unfinished)
        failed = f"{len(self._failures)} failed" + (f" ({some_of(self._failures.values())})" if self._failures else "")
        self._line("stopped", f"{ran}, {failed} and {blocked} could not start")

    def _line(self, event: str, text: str) -> None:
        self._last_line = time.monotonic()
        print(f"{time.strftime('%H:%M:%S')} {event:<8} {text}", flush=True)


def _failure(status: JobStatus) -> str:
    files = status.files_in(status.state)[0]
    what, flag, remove = _FAILURES[status.state]
    # The marker is a link to the log of the worker that failed, which on several nodes need not be the first.
    end = tail(files.error, gs.PRINT_ERROR_LINES) or tail(files.log, gs.PRINT_ERROR_LINES)
    remove = remove.format(log=os.path.basename(files.log), error=os.path.basename(files.error))
    lines = [f"{what}. The end of {os.path.relpath(files.log, gs.BASE_DIR)}:", *(f"  | {line}" for line in end)]
    lines.append(f"  To start it afresh, run the manager with {flag}. To retry in place, remove {remove} there.")
    return "\n".join(lines)


def _missing_outputs(status: JobStatus) -> str:
    return (
        f"failed: it did not write {some_of(status.missing_outputs)} in {status.job._sis_path('output')}.\n"
        "  To start it afresh, run the manager with -co. To accept it as it is, set REQUIRE_DECLARED_OUTPUTS = False."
    )


def _described(error: BaseException) -> str:
    if isinstance(error, DimflowError):
        return str(error)
    frames = error.__traceback__
    while frames and frames.tb_next and _is_ours(frames.tb_frame.f_globals.get("__name__", "")):
        frames = frames.tb_next
    return "\n" + "".join(traceback.format_exception(type(error), error, frames)).rstrip()


def _is_ours(module: str) -> bool:
    return module.startswith(("dimflow.workflow", "sisyphus", "importlib", "contextlib"))


def _error(text: str) -> None:
    print(f"error: {text}", file=sys.stderr, flush=True)
