"""A task: one method of a job, run by a worker, possibly once for each of several arguments."""

from collections.abc import Mapping, Sequence
from typing import Any


class Task:
    """Call the job's method `start` once for each entry of `args`, in `parallel` workers or one for each entry.

    Only a task with `resume` is started again after an interruption. As in Sisyphus, it is `start` that is called.
    """

    def __init__(
        self,
        start: str,
        resume: str | None = None,
        rqmt: Mapping[str, Any] | None = None,
        args: Sequence[Any] | None = None,
        mini_task: bool = False,
        *,
        parallel: int = 0,
    ) -> None:
        self._start, self._resume, self._parallel = start, resume, parallel
        self._rqmt = dict(rqmt or {}) | ({"engine": "short"} if mini_task else {})
        self._args = [[]] if args is None else list(args)
        self.mini_task = mini_task

    def name(self) -> str:
        return self._start

    def resumeable(self) -> bool:
        return self._resume is not None

    def rqmt(self) -> dict[str, Any]:
        return dict(self._rqmt)

    def task_ids(self) -> list[int]:
        return list(range(1, min(self._parallel or len(self._args), len(self._args)) + 1))

    def calls(self, task_id: int) -> list[Sequence[Any]]:
        """The arguments of each call that this id makes: consecutive chunks, the larger ones first."""
        size, larger = divmod(len(self._args), len(self.task_ids()))
        first, last = (size * number + min(number, larger) for number in (task_id - 1, task_id))
        return [args if isinstance(args, list | tuple) else [args] for args in self._args[first:last]]
