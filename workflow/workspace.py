"""The files of a job's folder, in Sisyphus's layout. No other module knows their names."""

import gzip
import itertools
import os
import pickle
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from dimflow.common.errors import ConfigError, InputError
from dimflow.common.files import atomic_path, scratch_name, write_text
from dimflow.common.literals import parse_literal

_LOG_TAIL_BYTES = 64 * 1024


@dataclass(frozen=True)
class JobFolder:
    path: str

    @property
    def work(self) -> str:
        """The current folder of the job's tasks."""
        return f"{self.path}/work"

    def is_finished(self) -> bool:
        return os.path.exists(f"{self.path}/finished") or os.path.exists(f"{self.path}/finished.tar.gz")

    def mark_finished(self) -> None:
        Path(self.path, "finished").touch()

    def set_up(
        self, job: object, info: Sequence[str], output_folders: Iterable[str], inputs: Mapping[str, "JobFolder"]
    ) -> None:
        for name in ("work", "output", "input", *(f"output/{folder}" for folder in output_folders)):
            os.makedirs(f"{self.path}/{name}", exist_ok=True)
        for job_id, folder in inputs.items():
            link(f"{self.path}/input/{job_id.replace('/', '_')}", folder.path)
        write_text(f"{self.path}/info", "".join(f"{line}\n" for line in info), durable=False)
        try:
            saved = pickle.dumps(job)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise ConfigError(
                f"it cannot be saved for its worker, since pickle refuses an attribute: {error}"
            ) from None
        with atomic_path(f"{self.path}/job.save", durable=False) as scratch:
            scratch.write_bytes(gzip.compress(saved, compresslevel=1))

    def load_job(self) -> Any:
        try:
            return pickle.loads(gzip.decompress(Path(self.path, "job.save").read_bytes()))
        except (OSError, EOFError) as error:
            raise InputError(f"{self.path} holds no readable job.save: {error}") from None

    def clear(self) -> str:
        """Move the folder aside, so that the job starts afresh and nothing is lost. Returns its new name."""
        names = (f"{self.path}.cleared.{number:04d}" for number in itertools.count(1))
        target = next(name for name in names if not os.path.lexists(name))
        os.rename(self.path, target)
        return target

    def record_submission(self, task: str, task_ids: Sequence[int], rqmt: Mapping[str, Any]) -> None:
        with open(f"{self.path}/submit_log.{task}", "a", encoding="utf-8") as file:
            print(repr((list(task_ids), dict(rqmt))), file=file)

    def submissions(self, task: str) -> dict[int, list[dict[str, Any]]]:
        """The requirements of each submission, by task id."""
        history: dict[int, list[dict[str, Any]]] = {}
        for line in _read(f"{self.path}/submit_log.{task}").splitlines():
            try:
                task_ids, rqmt = parse_literal(line)
            except ValueError:  # A manager died while it wrote the line.
                continue
            for task_id in task_ids:
                history.setdefault(task_id, []).append(rqmt)
        return history


@dataclass(frozen=True)
class TaskFiles:
    """The files of one id of one task."""

    folder: JobFolder
    task: str
    task_id: int

    def _path(self, kind: str) -> str:
        return f"{self.folder.path}/{kind}.{self.task}.{self.task_id}"

    @property
    def log(self) -> str:
        return self._path("log")

    @property
    def lock(self) -> str:
        return self._path("lock")

    @property
    def error(self) -> str:
        return self._path("error")

    def was_started(self) -> bool:
        return os.path.exists(self.log)

    def is_finished(self) -> bool:
        return os.path.exists(self._path("finished"))

    def has_failed(self) -> bool:
        return os.path.exists(self.error)

    def has_ended(self) -> bool:
        return self.is_finished() or self.has_failed() or self.folder.is_finished()

    def mark_finished(self) -> None:
        Path(self._path("finished")).touch()

    def mark_failed(self) -> None:
        Path(self.error).touch()

    def write_usage(self, usage: Mapping[str, Any]) -> None:
        write_text(self._path("usage"), f"{dict(usage)!r}\n", durable=False)

    def usage(self) -> dict[str, Any]:
        try:
            return dict(parse_literal(_read(self._path("usage"))))
        except (ValueError, TypeError):
            return {}

    def last_heartbeat(self) -> float:
        """When the usage file or else the log was last written; 0 if neither exists."""
        return next((os.path.getmtime(path) for path in (self._path("usage"), self.log) if os.path.exists(path)), 0.0)

    def log_tail(self, lines: int) -> list[str]:
        try:
            with open(self.log, "rb") as file:
                file.seek(max(os.path.getsize(self.log) - _LOG_TAIL_BYTES, 0))
                return file.read().decode(errors="replace").splitlines()[-lines:]
        except FileNotFoundError:
            return []


def check_relative_name(kind: str, name: str) -> str:
    """Refuse a name that would lead out of the folder it is meant for."""
    path = PurePosixPath(name)
    if not path.parts or path.is_absolute() or ".." in path.parts:
        raise ConfigError(f'the {kind} name "{name}" must be a relative path without ".."')
    return name


def link(name: str, target: str) -> None:
    """Point the symlink `name` at `target`, atomically. A real file in the way is never replaced."""
    name, target = os.path.normpath(name), os.path.realpath(target)
    if os.path.islink(name):
        if os.readlink(name) == target:
            return
    elif os.path.exists(name):
        raise ConfigError(f"cannot link {name}: a file or folder that is no link is in the way; move it")
    os.makedirs(os.path.dirname(name), exist_ok=True)
    scratch = scratch_name(name)
    scratch.symlink_to(target)
    os.replace(scratch, name)


def _read(path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8", errors="replace")
    except FileNotFoundError:
        return ""
