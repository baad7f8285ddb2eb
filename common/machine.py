"""What this machine lets the process use."""

import os


def usable_cores() -> int:
    """The cores this process may run on, which a cluster's scheduler may limit to fewer than the machine has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
