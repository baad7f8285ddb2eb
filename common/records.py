"""The container of dimflow's own text formats: JSON lines under a header that names the format and its version."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from dimflow.common.errors import InputError
from dimflow.common.files import StrPath, atomic_path
from dimflow.common.text import read_lines

T = TypeVar("T")


@dataclass(frozen=True)
class RecordFormat:
    name: str
    version: int

    def write(self, path: StrPath, records: Iterable[Mapping[str, Any]]) -> None:
        with atomic_path(path) as scratch, open(scratch, "w", encoding="utf-8") as file:
            print(json.dumps({"format": self.name, "version": self.version}), file=file)
            for record in records:
                print(json.dumps(record, ensure_ascii=False), file=file)

    def read(self, path: StrPath, parse: Callable[..., T]) -> Iterator[T]:
        """Yield `parse(**record)` for each record."""
        lines = read_lines(path)
        self._check_header(path, next(lines, (1, ""))[1])
        for number, line in lines:
            try:
                yield parse(**json.loads(line))
            except (ValueError, TypeError, RecursionError) as error:
                raise InputError(f"{path}:{number}: not a {self.name} record: {error}") from None

    def matches(self, first_line: str) -> bool:
        """Whether a file that starts with this line claims to be of this format."""
        return first_line.startswith("{") and '"format"' in first_line and f'"{self.name}"' in first_line

    def _check_header(self, path: StrPath, line: str) -> None:
        try:
            header = json.loads(line)
            name, version = header["format"], int(header["version"])
        except (ValueError, TypeError, KeyError, RecursionError):
            raise InputError(f"{path}: not a {self.name} file: the first line does not name that format") from None
        if name != self.name:
            raise InputError(f"{path}: expected a {self.name} file, but this is a {name} file")
        if version > self.version:
            raise InputError(f"{path}: {name} version {version} needs a newer dimflow; this one reads {self.version}")
