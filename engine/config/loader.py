"""A config is Python source, and its globals are its keys."""

import ast
import os
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dimflow.common.errors import ConfigError, DimflowError, InputError
from dimflow.common.files import StrPath
from dimflow.engine.config.imports import config_builtins, returnn_imports
from dimflow.engine.config.stand_ins import Config


def load_config(path: StrPath, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Run a config and return its globals. It can read the `overrides` while it runs, and they win in the end."""
    try:
        source = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    try:
        tree = ast.parse(source, os.fspath(path))
        code = compile(tree, os.fspath(path), "exec")
    except (SyntaxError, ValueError) as error:
        line = f":{error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        raise ConfigError(f"{path}{line}: not valid Python: {getattr(error, 'msg', error)}") from None

    names = dict(overrides or {})
    config = Config(names)
    names |= {"__name__": "__config__", "__file__": os.path.abspath(path), "config": config}
    names["__builtins__"] = config_builtins(tree, config)
    with returnn_imports(config), config_errors(path):
        exec(code, names)
    names.update(overrides or {})
    return {key: value for key, value in names.items() if not key.startswith("__") and value is not config}


@contextmanager
def config_errors(path: StrPath) -> Iterator[None]:
    """Report an exception that passed through the config's own code at its line there. Others are left alone."""
    try:
        yield
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == os.fspath(path)]
        if not frames:
            raise
        cause = str(error) if isinstance(error, DimflowError) else f"{type(error).__name__}: {error}"
        raise ConfigError(f"{path}:{frames[-1].lineno}: {cause}") from error
