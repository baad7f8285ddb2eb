"""The built-in layer classes, by family."""

import importlib
import pkgutil


def register_all() -> None:
    for family in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{family.name}")
