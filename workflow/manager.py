"""The manager's loop: look at what may have changed, start what can run, sleep until a worker ends."""

import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from sisyphus import Job, gs
from sisyphus.engine import Engine
from sisyphus.graph import OutputReport, OutputTarget, SISGraph, ancestors
from sisyphus.job_path import AbstractPath

from dimflow.workflow.dispatcher import Dispatcher
from dimflow.workflow.events import child_exits
from dimflow.workflow.observer import JobStatus, observe
from dimflow.workflow.planner import FAILED, State
from dimflow.workflow.view import View
from dimflow.workflow.workspace import link

_POLL_SECONDS = 1.0  # for what sends no signal: workers of other managers, and outputs offered early

Item = Job | OutputTarget


def needed_jobs(targets: Iterable[OutputTarget]) -> list[Job]:
    """The unfinished jobs that the targets wait for. What lies behind a finished job is not needed."""
    paths = (path for target in targets for path in target.required)
    return [job for job in ancestors(paths, lambda job: not job._sis_finished()) if not job._sis_finished()]


class Manager:
    """Each job or target is looked at again only when what it waits for may have changed."""

    def __init__(self, graph: SISGraph, engine: Engine, view: View) -> None:
        self._graph, self._engine, self._view = graph, engine, view
        self._dispatcher = Dispatcher(engine)
        self._known_targets = 0
        self._open: dict[Item, None] = {}
        self._to_examine: deque[Item] = deque()
        self._waiting_for: dict[Job, list[Item]] = {}
        self._polled: dict[Item, None] = {}
        self._running: dict[Job, None] = {}
        self._failed: set[Item] = set()
        self._report_due: dict[OutputReport, float] = {}

    def run(self) -> bool:
        """Run until nothing more can be done. Returns whether every target is finished."""
        with child_exits() as wait:
            while True:
                was_idle = not self._running
                self._engine.reset_cache()
                self._to_examine += [*self._running, *self._polled]
                self._running, self._polled = {}, {}
                self._advance()
                self._write_reports(force=False)
                if self._running or self._dispatcher:
                    self._view.progress(self._running)
                    wait(min(_POLL_SECONDS, gs.WAIT_PERIOD_BETWEEN_CHECKS))
                elif was_idle:  # Otherwise polled items get one more look, now that the last worker has ended.
                    break
        self._write_reports(force=True)
        unfinished = [item for item in self._open if item not in self._failed]
        self._view.summary(unfinished, failures=len(self._failed))
        return not self._open

    def _advance(self) -> None:
        self._add_new_targets()
        while self._to_examine:
            item = self._to_examine.popleft()
            if item in self._open:
                with self._isolated(item):
                    if isinstance(item, Job):
                        self._examine_job(item)
                    else:
                        self._examine_target(item)
            self._add_new_targets()  # Callbacks may extend the graph.
        for request in self._dispatcher.take_fitting():
            with self._isolated(request.job):
                if self._dispatcher.start(request):
                    self._view.started(request.job, request.files)
                self._running[request.job] = None

    def _add_new_targets(self) -> None:
        targets = self._graph.targets[self._known_targets :]
        if not targets:
            return
        self._known_targets += len(targets)
        for job in ancestors((path for target in targets for path in target.required), lambda job: True):
            for name in (
                os.path.join(prefix, alias) for prefix in job._sis_alias_prefixes for alias in job._sis_aliases
            ):
                link(os.path.join(gs.BASE_DIR, gs.ALIAS_DIR, name), job._sis_folder().path)
        items: list[Item] = [*(job for job in needed_jobs(targets) if job not in self._open), *targets]
        self._open |= dict.fromkeys(items)
        self._to_examine += items
        self._report_due |= {target: 0.0 for target in targets if isinstance(target, OutputReport)}

    def _examine_target(self, target: OutputTarget) -> None:
        if awaited := next((path for path in target.required if not path.available()), None):
            self._wait(target, awaited)
        else:
            target.complete()
            del self._open[target]

    def _examine_job(self, job: Job) -> None:
        status = observe(job, self._engine)
        if status.awaited is not None:
            self._wait(job, status.awaited)
        elif status.state == State.FINISHED:
            self._finish(job)
        else:
            self._follow(status)

    def _wait(self, item: Item, path: AbstractPath) -> None:
        creator = path.creator
        if creator is not None and path._available is None and type(creator).path_available is Job.path_available:
            self._waiting_for.setdefault(creator, []).append(item)
        else:
            self._polled[item] = None

    def _finish(self, job: Job) -> None:
        if not job._sis_finished():
            if not os.path.isdir(job._sis_folder().path):  # A job may have no task at all.
                job._sis_setup_directory()
            job._sis_folder().mark_finished()
        del self._open[job]
        self._view.finished(job)
        self._to_examine += self._waiting_for.pop(job, [])

    def _follow(self, status: JobStatus) -> None:
        if status.state in FAILED and status.job not in self._failed:
            self._failed.add(status.job)
            self._view.failed(status)
        if status.files_in(State.RUNNING):
            self._running[status.job] = None
        self._dispatcher.add(status)

    def _write_reports(self, *, force: bool) -> None:
        for report, due in self._report_due.items():
            if report not in self._failed and (force or time.monotonic() >= due):
                self._report_due[report] = time.monotonic() + report.update_frequency
                with self._isolated(report):
                    report.write()

    @contextmanager
    def _isolated(self, item: Item) -> Iterator[None]:
        """Users' code runs in this block. Its failure must not stop independent branches."""
        try:
            yield
        except Exception as error:
            self._open[item] = None
            if item not in self._failed:
                self._failed.add(item)
                self._view.crashed(item, error)
