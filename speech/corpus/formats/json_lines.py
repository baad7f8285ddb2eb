"""Manifests with a JSON object on each line."""

import json
import math
from collections.abc import Iterator
from typing import Any

from dimflow.common.errors import InputError, Problems
from dimflow.common.files import StrPath
from dimflow.common.text import read_lines

Record = dict[str, Any]


def read_records(path: StrPath, problems: Problems) -> Iterator[tuple[int, Record]]:
    for number, line in read_lines(path):
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            problems.add(path, number, f"the line is not a whole JSON object: {getattr(error, 'msg', error)}")
        else:
            if isinstance(record, dict):
                yield number, record
            else:
                problems.add(path, number, f"expected a JSON object on each line, not a {type(record).__name__}")


def text_field(record: Record, key: str, default: str | None = None) -> str:
    """A whole number counts as text too, since ids and speakers often are one."""
    value = default if record.get(key) is None else record[key]
    if type(value) not in (str, int):
        raise InputError(f'"{key}" is missing' if value is None else f'"{key}" must be text, not {value!r:.40}')
    try:
        return str(value).encode().decode()
    except UnicodeError:
        raise InputError(f'"{key}" holds half of a surrogate pair, which is no character') from None


def seconds_field(record: Record, key: str, default: float | None = None) -> float:
    value = default if record.get(key) is None else record[key]
    if value is None:
        raise InputError(f'"{key}" is missing')
    try:
        if math.isfinite(seconds := float(value)):
            return seconds
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f'"{key}" must be a number of seconds, not {value!r:.40}')


def records_field(record: Record, key: str) -> list[Record]:
    value = record.get(key) or []
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        raise InputError(f'"{key}" must be a list of objects')
    return value


def record_field(record: Record, key: str) -> Record:
    if not isinstance(value := record.get(key), dict):
        raise InputError(f'"{key}" is missing, or is no object')
    return value
