"""Errors that a user can act on. Commands print their message and no traceback."""

import difflib
from collections.abc import Iterable, Sequence

MAX_LISTED_PROBLEMS = 20


class DimflowError(Exception):
    """A problem whose message names the cause and the place."""


class InputError(DimflowError):
    """A file is missing or does not hold what it should."""


class ConfigError(DimflowError):
    """A config, network or argument asks for something impossible."""


def describe_unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, and offer the near miss or else the choices."""
    choices = sorted(known)
    message = f'unknown {kind} "{name}"'
    if near := difflib.get_close_matches(str(name), choices, n=1):
        return f'{message}; did you mean "{near[0]}"?'
    if 0 < len(choices) <= 30:
        return f"{message}; choose from {', '.join(choices)}"
    return message


def raise_problems(subject: str, problems: Sequence[str]) -> None:
    """Report all the problems of one input at once, so that one round of repairs is enough."""
    if len(problems) == 1:
        raise InputError(problems[0])
    if problems:
        lines = [f"{subject} has {len(problems)} problems:", *problems[:MAX_LISTED_PROBLEMS]]
        if len(problems) > MAX_LISTED_PROBLEMS:
            lines.append(f"and {len(problems) - MAX_LISTED_PROBLEMS} more")
        raise InputError("\n  ".join(lines))
