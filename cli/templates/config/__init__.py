"""The experiments. Each file here has a function py(), which `sis manager config/` calls."""

import importlib
import pkgutil


def main() -> None:
    """What `sis manager config/` runs, for a bare `sis manager` and for upstream Sisyphus, which takes no folder."""
    for module in pkgutil.iter_modules(__path__):
        if not module.ispkg and not module.name.startswith("_"):
            importlib.import_module(f"{__name__}.{module.name}").py()
