"""Finding and running the user's code: settings, recipes and configs."""

import ast
import importlib
import importlib.machinery
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from dimflow.common.errors import ConfigError, describe_unknown

from . import global_settings as gs


def load_settings() -> None:
    named = os.environ.get("SIS_GLOBAL_SETTINGS_FILE")
    for path in filter(None, (named or "settings.py").split(":")):
        if os.path.isfile(path):
            exec(compile(Path(path).read_bytes(), os.path.abspath(path), "exec"), vars(gs))
        elif named:
            raise ConfigError(f"SIS_GLOBAL_SETTINGS_FILE names {path}, which does not exist")
    for name, text in os.environ.items():
        if name.startswith("SIS_"):
            try:
                value = ast.literal_eval(text)
            except (ValueError, SyntaxError):
                value = text
            setattr(gs, name.removeprefix("SIS_"), value)


class _RecipeFinder:
    """An entry of `IMPORT_PATHS` exposes the package of that name or, if it ends in a slash, all that lies in it."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if path is not None:
            return None
        entries = [os.path.split(os.path.join(gs.BASE_DIR, entry)) for entry in gs.IMPORT_PATHS]
        spec = importlib.machinery.PathFinder.find_spec(
            name, [folder for folder, only in entries if only in ("", name)]
        )
        if spec is not None and spec.origin is None:
            # A namespace package would look for its folders on sys.path again.
            spec.submodule_search_locations = list(spec.submodule_search_locations or ())
        return spec


def install_recipe_finder() -> None:
    sys.meta_path.append(_RecipeFinder())  # Last, so that installed packages win.


def load_configs(arguments: Sequence[str]) -> None:
    """Run each config: a folder, a file whose `py()` is called, or `module.function(literals)`."""
    for argument in arguments or ["config.py" if os.path.isfile("config.py") else "config.main"]:
        if os.path.isdir(argument):
            files = sorted(path for path in Path(argument).glob("*.py") if not path.name.startswith(("_", ".")))
            if not files:
                raise ConfigError(
                    f"the folder {argument} holds no config: no *.py file whose name does not start with _"
                )
            for file in files:
                _load_file(str(file))
        elif argument.endswith(".py"):
            _load_file(argument)
        else:
            _call_function(argument)


def _load_file(path: str) -> None:
    if not os.path.isfile(path):
        siblings = [str(each) for each in Path(path).parent.glob("*.py")]
        raise ConfigError(describe_unknown("config file", path, siblings))
    module = _import(os.path.relpath(path, gs.BASE_DIR).removesuffix(".py"), path)
    if hasattr(module, "py"):
        module.py()
    else:
        logging.warning("%s has no function py(), so it was only imported", path)


def _call_function(argument: str) -> None:
    name, bracket, rest = argument.partition("(")
    module_name, _, function = name.replace("/", ".").rpartition(".")
    if not module_name:
        raise ConfigError(f'"{argument}" is no config: name a folder, a .py file or module.function')
    try:
        args: list[Any] = ast.literal_eval(f"[{rest.removesuffix(')')}]") if bracket else []
    except (ValueError, SyntaxError):
        raise ConfigError(f'the arguments in "{argument}" must be Python literals') from None
    module = _import(module_name.replace(".", "/"), argument)
    if not callable(getattr(module, function, None)):
        functions = [each for each, value in vars(module).items() if callable(value) and not each.startswith("_")]
        raise ConfigError(f'config "{argument}": {describe_unknown("function", function, functions)}')
    getattr(module, function)(*args)


def _import(relative_path: str, argument: str) -> ModuleType:
    name = relative_path.removeprefix("recipe/").replace("/", ".")
    problem = (
        f'the config "{argument}" cannot be imported as {name}: configs lie in one of {", ".join(gs.IMPORT_PATHS)}'
    )
    if "." in relative_path:
        raise ConfigError(f"{problem}, and have no other dot in their path than that of .py")
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise ConfigError(problem) from None
