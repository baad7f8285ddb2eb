"""What a task asks its engine for. Memory is in GB and time in hours."""

from sisyphus import Task, gs
from sisyphus.engine import EngineBase, Requirements

from dimflow.common.errors import ConfigError

_GIGABYTES = {"K": 2**-20, "M": 2**-10, "G": 1, "T": 2**10}


def requirements(task: Task, engine: EngineBase) -> Requirements:
    rqmt = engine.get_default_rqmt(task) | task.rqmt()
    for name, parse in (("mem", _gigabytes), ("time", _hours)):
        if isinstance(text := rqmt.get(name), str):
            try:
                rqmt[name] = parse(text)
            except ValueError:
                raise ConfigError(
                    f'cannot read {name}="{text}"; write mem like 4 or "512M", time like 2 or "1:30:00"'
                ) from None
    return gs.check_engine_limits(rqmt, task)


def _gigabytes(text: str) -> float:
    unit = text[-1:].upper()
    return float(text[:-1]) * _GIGABYTES[unit] if unit in _GIGABYTES else float(text)


def _hours(text: str) -> float:
    return sum(float(part) / 60.0**place for place, part in enumerate(text.split(":")))
