"""The verbs `manager`, `status` and `console`."""

import contextlib
import json
import logging
import os
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from typing import Any

from sisyphus import gs, tk
from sisyphus.engine import EngineBase
from sisyphus.graph import with_descendants
from sisyphus.loader import config_manager

from dimflow.common.errors import ConfigError, DimflowError
from dimflow.workflow.dispatcher import Request
from dimflow.workflow.liveness import is_alive
from dimflow.workflow.manager import Manager, needed_jobs
from dimflow.workflow.observer import JobStatus
from dimflow.workflow.planner import ACTIVE, State
from dimflow.workflow.provenance import find_stale, warn_of_stale
from dimflow.workflow.survey import building_the_graph, engine_if_known, load_graph, observe_all
from dimflow.workflow.view import View, progress_note
from dimflow.workflow.wording import display_name, some_of

STATUS_FORMAT_VERSION = 1


def run_manager(arguments: Namespace) -> int:
    has_terminal = os.isatty(0) and os.isatty(1)
    if arguments.interactive and not has_terminal:
        raise ConfigError("-i asks before each submission, and so needs a terminal")
    view = View()
    if arguments.ui or arguments.fs:
        view.warning("--ui and --fs work only with upstream Sisyphus; see `sis status`, `sis graph` and --http")
    _load_independently(arguments.configs, view)
    if not tk.sis_graph.targets and not config_manager.suspended:
        if not view.has_failures():
            logging.warning("the config registers no output, so there is nothing to do")
        return int(view.has_failures())
    engine = gs.engine()
    if has_terminal and not arguments.run and (needed := needed_jobs(tk.sis_graph.targets)):
        _print_states(observe_all(needed, engine))
        if not _agrees("Run these jobs?"):
            return 1
    clear = [State.ERROR, State.RETRY_ERROR] * arguments.clear_errors
    clear += [State.INTERRUPTED_NOT_RESUMABLE] * arguments.clear_interrupted
    if clear:
        _clear_failed(clear, engine, view)
    if arguments.rerun_stale:
        _clear_stale(engine)
    with contextlib.ExitStack() as stack:
        if arguments.http is not None:
            from dimflow.workflow.web import serving

            stack.enter_context(serving(arguments.http, view))
        try:
            return 0 if Manager(tk.sis_graph, engine, view, _confirm if arguments.interactive else None).run() else 1
        except KeyboardInterrupt:
            print("\nRunning tasks go on, and the next manager adopts them. `sis status` shows them.")
            raise


def _load_independently(arguments: Sequence[str], view: View) -> None:
    """A config that fails asks for nothing, and does not hold up the others."""
    with building_the_graph():
        for config in config_manager.expand(arguments):
            known = len(tk.sis_graph.targets)
            try:
                config_manager.load_config_file(config)
            except Exception as error:
                del tk.sis_graph.targets[known:]
                view.config_failed(config, error)


def _agrees(question: str) -> bool:
    return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")


def _confirm(request: Request) -> bool:
    return _agrees(f"Start {request.task.name()} of {display_name(request.task._job)}?")


def _clear_failed(states: Sequence[State], engine: EngineBase, view: View) -> None:
    for status in observe_all(needed_jobs(tk.sis_graph.targets), engine):
        if status.state in states and (status.task or status.missing_outputs):
            if _is_active(status):
                view.warning(f"{display_name(status.job)} is not cleared, since some of its tasks are still running")
            else:
                _clear(status)


def _clear_stale(engine: EngineBase) -> None:
    jobs = tk.sis_graph.jobs()
    stale = [job for users in find_stale(jobs).values() for job in users]
    statuses = observe_all(with_descendants(stale, jobs), engine)
    if active := [display_name(status.job) for status in statuses if _is_active(status)]:
        raise DimflowError(f"nothing was cleared, since stale results are in use by {some_of(active)}; end that first")
    for status in reversed(statuses):  # If this is interrupted, the stale job is still there to be found.
        if status.job._sis_folder().exists():
            _clear(status)


def _is_active(status: JobStatus) -> bool:
    return bool(status.files_in(*ACTIVE)) or any(map(is_alive, status.task_states))


def _clear(status: JobStatus) -> None:
    job = status.job
    moved = os.path.relpath(job._sis_folder().clear(), gs.BASE_DIR)
    job._sis_is_finished, job._sis_task_cache = False, None
    print(f"cleared {display_name(job)}; its folder is now {moved}")


def show_status(arguments: Namespace) -> int:
    jobs = load_graph(arguments.configs)
    statuses = observe_all(jobs, engine_if_known())
    stale = {job for users in warn_of_stale(jobs).values() for job in users}
    for name in config_manager.suspended.names() if config_manager.suspended else ():
        logging.info("%s waits for results, and may then add more jobs", name)
    if not arguments.json:
        _print_states(statuses)
        return 0
    described = [
        {"id": job.job_id(), "state": state, "aliases": sorted(job._sis_aliases), "stale": job in stale}
        for job, state, *_ in statuses
    ]
    counts = Counter(status.state for status in statuses)
    print(json.dumps({"version": STATUS_FORMAT_VERSION, "counts": counts, "jobs": described}))
    return 0


def _print_states(statuses: Sequence[JobStatus]) -> None:
    counts = Counter(status.state for status in statuses)
    state_width = max(map(len, counts), default=0)
    aliases = [status.job.get_one_alias() or status.job.get_vis_name() or "" for status in statuses]
    alias_width = max(map(len, aliases), default=0)
    lines = [
        f"{status.state.ljust(state_width)}  {alias.ljust(alias_width)}  {status.job._sis_path()}{_details(status)}"
        for status, alias in zip(statuses, aliases, strict=True)
    ]
    print("\n".join([*lines, ", ".join(f"{number} {state}" for state, number in counts.items()) or "no jobs"]))


def _details(status: JobStatus) -> str:
    if status.state == State.INPUT_MISSING and status.awaited:
        return f"  needs {status.awaited.get_path()}"
    if status.missing_outputs:
        return f"  did not write {some_of(status.missing_outputs)}"
    if not status.task_states or not (running := status.files_in(State.RUNNING)):
        return ""
    usages = [usage for files in running if (usage := files.usage()).keys() >= {"pid", "host"}]
    return f" {progress_note(status.job)} " + some_of(f"pid {usage['pid']} on {usage['host']}" for usage in usages)


def run_console(arguments: Namespace) -> int:
    namespace: dict[str, Any] = {"tk": tk, "gs": gs, "config_files": arguments.configs}
    if arguments.load:
        namespace["jobs"] = list(map(tk.load_job, arguments.load))
        for index, job in enumerate(namespace["jobs"]):
            print(f"jobs[{index}]: {job}")
    elif not arguments.skip_config:
        load_graph(arguments.configs)
    for command in arguments.commands:
        exec(command, namespace)
    if arguments.script:
        return 0
    if not os.isatty(0):
        exec(sys.stdin.read(), namespace)
        return 0
    import code
    import readline
    import rlcompleter

    readline.set_completer(rlcompleter.Completer(namespace).complete)
    readline.parse_and_bind("tab: complete")
    code.interact("tk.find_job(text) finds jobs, and tk.sis_graph.jobs() lists all.", local=namespace, exitmsg="")
    return 0
