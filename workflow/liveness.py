"""Whether a task's worker is alive.

Our workers hold a file lock, which the kernel frees the moment they die. Those of upstream Sisyphus, and those on
other machines, are judged by their heartbeat.
"""

import fcntl
import os
import socket
import time
from typing import BinaryIO

import psutil

from dimflow.workflow.workspace import TaskFiles

LOCK_VARIABLE = "DIMFLOW_TASK_LOCK"  # Tells a worker that it was started with the lock already held.
HEARTBEAT_SECONDS = 60
_SILENCE_UNTIL_DEAD = 100


def try_lock(files: TaskFiles) -> BinaryIO | None:
    """Take the task's lock, which lasts until the returned file is closed in all processes that have it."""
    lock = open(files.lock, "ab")  # noqa: SIM115 (the caller closes it)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return lock


def is_alive(files: TaskFiles) -> bool:
    has_lock_file = os.path.exists(files.lock)
    if has_lock_file and _is_locked(files.lock):
        return True
    if not files.was_started():
        return False
    usage = files.usage()
    if usage.get("host") == socket.gethostname():
        return _is_worker(usage.get("pid"), files)
    return (bool(usage) or not has_lock_file) and time.time() - files.last_heartbeat() < _SILENCE_UNTIL_DEAD


def _is_locked(path: str) -> bool:
    with open(path, "rb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _is_worker(pid: object, files: TaskFiles) -> bool:
    """Process ids are reused, so the command line has to name the job."""
    try:
        words = psutil.Process(pid).cmdline() if isinstance(pid, int) else []
    except psutil.Error:
        return False
    return files.task in words and any(word.endswith(os.path.basename(files.folder.path)) for word in words)
