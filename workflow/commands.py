"""The verbs `manager` and `status`."""

import contextlib
import json
import logging
import os
import sys
from collections import Counter
from collections.abc import Collection, Sequence

from sisyphus import gs, tk
from sisyphus.loader import load_configs

from dimflow.workflow.manager import Manager, needed_jobs
from dimflow.workflow.observer import JobStatus, observe
from dimflow.workflow.planner import State
from dimflow.workflow.view import View, display_name

STATUS_FORMAT_VERSION = 1


def run_manager(configs: Sequence[str], *, ask: bool, clear: Collection[State]) -> int:
    load_configs(configs)
    if not tk.sis_graph.targets:
        logging.warning("the config registers no output, so there is nothing to do")
        return 0
    needed = needed_jobs(tk.sis_graph.targets)
    if ask and needed and sys.stdin.isatty() and sys.stdout.isatty():
        _print_states([observe(job) for job in needed])
        if input("Run these jobs? [y/N] ").strip().lower() not in ("y", "yes"):
            return 1
    for status in map(observe, needed if clear else []):
        if status.state in clear and not status.files_in(State.RUNNING):
            moved = os.path.relpath(status.job._sis_folder().clear(), gs.BASE_DIR)
            print(f"cleared {display_name(status.job)}; its folder is now {moved}")
    try:
        return 0 if Manager(tk.sis_graph, gs.engine(), View()).run() else 1
    except KeyboardInterrupt:
        print("\nRunning tasks go on, and the next manager adopts them. `sis status` shows their process ids.")
        raise


def show_status(configs: Sequence[str], *, as_json: bool) -> int:
    with contextlib.redirect_stdout(sys.stderr):  # What configs print must not end up in the JSON.
        load_configs(configs)
    statuses = [observe(job) for job in tk.sis_graph.jobs()]
    if as_json:
        jobs = [
            {"id": each.job.job_id(), "state": each.state, "aliases": sorted(each.job.get_aliases() or ())}
            for each in statuses
        ]
        counts = Counter(each.state for each in statuses)
        print(json.dumps({"version": STATUS_FORMAT_VERSION, "counts": counts, "jobs": jobs}, indent=1))
    else:
        _print_states(statuses)
    return 0


def _print_states(statuses: Sequence[JobStatus]) -> None:
    counts = Counter(status.state for status in statuses)
    state_width = max(map(len, counts), default=0)
    aliases = [min(status.job.get_aliases() or [""]) for status in statuses]
    alias_width = max(map(len, aliases), default=0)
    for status, alias in zip(statuses, aliases, strict=True):
        print(f"{status.state:<{state_width}}  {alias:<{alias_width}}  {status.job._sis_path()}{_details(status)}")
    print(", ".join(f"{count} {state}" for state, count in counts.items()) or "no jobs")


def _details(status: JobStatus) -> str:
    if status.state == State.INPUT_MISSING and status.awaited:
        return f"  needs {status.awaited.get_path()}"
    usages = [files.usage() for files in status.files_in(State.RUNNING)]
    return "".join(f"  pid {usage['pid']} on {usage['host']}" for usage in usages if usage.keys() >= {"pid", "host"})
