"""The worker: runs one id of one task, and leaves the marker that says how it ended."""

import contextlib
import getpass
import os
import socket
import sys
import threading
import time
import traceback

import psutil
from sisyphus import Job, gs

from dimflow.common.errors import ConfigError, DimflowError, InputError
from dimflow.common.options import choose
from dimflow.workflow.liveness import HEARTBEAT_SECONDS, LOCK_VARIABLE, try_lock
from dimflow.workflow.workspace import JobFolder, TaskFiles


def run_worker(job_folder: str, task_name: str, task_id: int) -> int:
    """Returns the exit status. A worker that is killed leaves no marker, and so counts as interrupted."""
    files = TaskFiles(JobFolder(os.path.abspath(job_folder)), task_name, task_id)
    if not os.path.isdir(files.folder.path):
        raise InputError(f"{job_folder} is not the folder of a job")
    lock = contextlib.nullcontext() if os.environ.pop(LOCK_VARIABLE, None) else try_lock(files)
    if lock is None:
        raise DimflowError(f"the task {task_name} {task_id} of {job_folder} is already running")
    with lock:
        if files.is_finished() or files.folder.is_finished():
            print(f"the task {task_name} {task_id} of {job_folder} is already finished")
            return 0
        try:
            _start_heartbeat(files)
            _run(files.folder.load_job(), files)
        except (Exception, SystemExit) as error:
            sys.stdout.flush()
            if isinstance(error, DimflowError):
                print(f"{type(error).__name__}: {error}", file=sys.stderr)
            else:
                traceback.print_exc()
            files.mark_failed()
            return 1
        files.mark_finished()
        return 0


def _run(job: Job, files: TaskFiles) -> None:
    task = choose("task", files.task, {task.name(): task for task in job._sis_tasks()})
    if files.task_id not in task.task_ids():
        raise ConfigError(f'the task "{files.task}" has the ids 1 to {len(task.task_ids())}, not {files.task_id}')
    if missing := [path.get_path() for path in job._sis_inputs if not os.path.exists(path.get_path())]:
        raise InputError(f"the input {missing[0]} does not exist")
    if gs.CLEANUP_ENVIRONMENT:
        for name in os.environ.keys() - set(gs.DEFAULT_ENVIRONMENT_KEEP):
            del os.environ[name]
        os.environ.update({name: str(value) for name, value in gs.DEFAULT_ENVIRONMENT_SET.items()})
    os.chdir(files.folder.work)
    os.environ["PWD"] = files.folder.work
    for args in task.calls(files.task_id):
        getattr(job, files.task)(*args)


def _start_heartbeat(files: TaskFiles) -> None:
    """Keep the usage file fresh: it is how a manager on another machine, or upstream's, knows that we live."""
    process, started = psutil.Process(), time.monotonic()
    peak = {"rss": 0.0, "vms": 0.0, "cpu": 0.0}
    identity = {"pid": process.pid, "host": socket.gethostname(), "user": _user(), "out_of_memory": False}

    def beat() -> None:
        memory = process.memory_info()
        current = {"rss": memory.rss / 2**30, "vms": memory.vms / 2**30, "cpu": process.cpu_percent()}
        peak.update({name: max(peak[name], value) for name, value in current.items()})
        rqmt = files.folder.submissions(files.task).get(files.task_id, [{}])[-1]
        times = {"used_time": (time.monotonic() - started) / 3600, "current_time": time.ctime()}
        files.write_usage({**identity, **times, "current": current, "max": peak, "requested_resources": rqmt})

    def keep_beating() -> None:
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            with contextlib.suppress(OSError):  # A full disk is for the task to report.
                beat()

    beat()
    threading.Thread(target=keep_beating, daemon=True).start()


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # Containers often run under a uid without a name.
        return str(os.getuid())
