"""Turning option dicts into calls: a function's signature is the list of the options it takes."""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from dimflow.common.errors import ConfigError, describe_unknown

T = TypeVar("T")


def choose(kind: str, name: object, table: Mapping[str, T]) -> T:
    """Look up a name that a user typed."""
    if not isinstance(name, str) or name not in table:
        raise ConfigError(describe_unknown(kind, name, table))
    return table[name]


def check_options(function: Callable[..., Any], options: Collection[str], *, also_known: Collection[str] = ()) -> None:
    """Refuse options that are no keyword-only parameters of `function`, and demand those without a default."""
    parameters = {p.name: p for p in inspect.signature(function).parameters.values() if p.kind is p.KEYWORD_ONLY}
    for name in options:
        if name not in parameters and name not in also_known:
            raise ConfigError(describe_unknown("option", name, [*parameters, *also_known]))
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in options:
            raise ConfigError(f'the option "{name}" is required')


def construct(kind: str, spec: object, table: Mapping[str, Callable[..., T]]) -> T:
    """Make an object from `{"class": name, **options}`."""
    if not isinstance(spec, Mapping) or "class" not in spec:
        raise ConfigError(f'the {kind} must be a dict with a "class" such as "{next(iter(table))}", not {spec!r}')
    factory = choose(f"{kind} class", spec["class"], table)
    options = {name: value for name, value in spec.items() if name != "class"}
    try:
        check_options(factory, options)
    except ConfigError as error:
        raise ConfigError(f'{kind} "{spec["class"]}": {error}') from None
    return factory(**options)
