"""Default settings. `./settings.py` runs in this namespace, and then each variable `SIS_<NAME>` sets `<NAME>`."""

import os
import sys
from typing import TYPE_CHECKING, Any

from dimflow.common.machine import usable_cores

from .hash import short_hash

if TYPE_CHECKING:
    from .engine import EngineBase
    from .job import Job
    from .task import Task

BASE_DIR = os.getcwd()
WORK_DIR = "work"
OUTPUT_DIR = "output"
ALIAS_DIR = "alias"
ALIAS_AND_OUTPUT_SUBDIR = ""
IMPORT_PATHS = ["config", "recipe", "recipe/"]
TMP_PREFIX = os.path.join(os.environ.get("TMPDIR", "/tmp"), "sis_")

SIS_HASH = short_hash
SIS_COMMAND = [sys.executable, "-P", "-m", "dimflow.workflow"]
MAX_SUBMIT_RETRIES = 3
WAIT_PERIOD_BETWEEN_CHECKS = 30.0

CLEANUP_ENVIRONMENT = True
DEFAULT_ENVIRONMENT_KEEP = {
    "CUDA_VISIBLE_DEVICES",
    "HOME",
    "PWD",
    "SGE_STDERR_PATH",
    "SGE_TASK_ID",
    "TMP",
    "TMPDIR",
    "USER",
}
DEFAULT_ENVIRONMENT_SET = {
    "LANG": "en_US.UTF-8",
    "MKL_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "SHELL": "/bin/bash",
}


def engine() -> "EngineBase":
    """Where tasks run."""
    from .localengine import LocalEngine

    return LocalEngine(cpus=usable_cores())


def check_engine_limits(rqmt: dict[str, Any], task: "Task") -> dict[str, Any]:
    """The last word on a task's requirements."""
    return rqmt


def worker_wrapper(job: "Job", task_name: str, call: list[str]) -> list[str]:
    """The command that starts a worker, for instance inside a container."""
    return call
