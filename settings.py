"""Where jobs run. Sisyphus reads this file first; any name in it can also be set as the variable SIS_<NAME>."""

from dimflow.common.machine import usable_cores

LOCAL_CPUS = usable_cores()
LOCAL_GPUS = 0


def engine():
    from sisyphus.localengine import LocalEngine

    return LocalEngine(cpus=LOCAL_CPUS, gpus=LOCAL_GPUS)


def check_engine_limits(rqmt, task):
    """A job that asks for more cores than there are runs on all of them."""
    return {**rqmt, "cpu": min(rqmt.get("cpu", 1), LOCAL_CPUS)}


# Upstream Sisyphus waits for a network file system at every step. A local disk needs none of that.
WAIT_PERIOD_BETWEEN_CHECKS = 1
WAIT_PERIOD_JOB_CLEANUP = 0
WAIT_PERIOD_JOB_FS_SYNC = 0
WAIT_PERIOD_MTIME_OF_INPUTS = 0
