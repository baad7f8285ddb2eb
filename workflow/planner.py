"""From what was observed to the state of a task. Pure functions: nothing here reads or changes a file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any


class State(StrEnum):
    """Sisyphus's states. Among those of its task ids, a job takes the one that is listed first."""

    INPUT_MISSING = "input_missing"
    WAITING = "waiting"
    ERROR = "error"
    RETRY_ERROR = "retry_error"
    INTERRUPTED_NOT_RESUMABLE = "interrupted_not_resumable"
    RUNNING = "running"
    INTERRUPTED_RESUMABLE = "interrupted_resumable"
    RUNNABLE = "runnable"
    FINISHED = "finished"


FAILED = (State.ERROR, State.RETRY_ERROR, State.INTERRUPTED_NOT_RESUMABLE)
STARTABLE = (State.RUNNABLE, State.INTERRUPTED_RESUMABLE)


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What is known about one id of a task."""

    finished: bool = False
    failed: bool = False
    alive: bool = False
    started: bool = False
    resumable: bool = False
    fruitless_submissions: int = 0


def task_state(evidence: Evidence, *, max_retries: int) -> State:
    if evidence.finished:
        return State.FINISHED
    if evidence.failed:
        return State.ERROR
    if evidence.alive:
        return State.RUNNING
    if not evidence.started:
        return State.RUNNABLE
    if not evidence.resumable:
        return State.INTERRUPTED_NOT_RESUMABLE
    return State.RETRY_ERROR if evidence.fruitless_submissions > max_retries else State.INTERRUPTED_RESUMABLE


def joint_state(states: Iterable[State]) -> State:
    present = set(states)
    return next((state for state in State if state in present), State.FINISHED)


def fruitless_submissions(history: Sequence[Mapping[str, Any]], completed_fraction: float | None) -> int:
    """How many of the latest submissions have left the job's progress where it was."""
    now = completed_fraction or 0
    return next(
        (n for n, rqmt in enumerate(reversed(history)) if (rqmt.get("completed_fraction") or 0) < now), len(history)
    )
