"""Making `import sisyphus` work without installing a top-level package of that name."""

import importlib.util
import os
import sys
from pathlib import Path

from dimflow.common.errors import ConfigError

MANAGER_VARIABLE = "DIMFLOW_MANAGER"
MANAGERS = ("embedded", "upstream")
UPSTREAM_REPOSITORY = "https://github.com/rwth-i6/sisyphus"


def sis_command(manager: str) -> list[str]:
    """Starts our `sis` so that a worker belongs to the manager that submitted it, whatever is installed by then."""
    return [sys.executable, "-P", "-m", "dimflow.workflow", f"--manager={manager}"]


def chosen_manager(wish: str | None = None) -> str:
    """Upstream Sisyphus if it is installed, unless the `wish` or the environment says otherwise."""
    wish = wish or os.environ.get(MANAGER_VARIABLE)
    if wish and wish not in MANAGERS:
        raise ConfigError(f'{MANAGER_VARIABLE} must be "embedded" or "upstream", not "{wish}"')
    if wish == "embedded":
        return wish
    spec = importlib.util.find_spec("sisyphus")
    # The package of that name on PyPI is unrelated, and has no such file.
    if spec is not None and spec.origin is not None and Path(spec.origin).with_name("job_path.py").exists():
        return "upstream"
    if wish:
        raise ConfigError(
            f"upstream Sisyphus is asked for, but not installed. Run: pip install git+{UPSTREAM_REPOSITORY} "
            "(the package called sisyphus on PyPI is unrelated)"
        )
    return "embedded"


def ensure_sisyphus() -> None:
    """Keep the Sisyphus that is running or installed; otherwise load the embedded one."""
    if "sisyphus" not in sys.modules and chosen_manager() == "embedded":
        load_embedded()


def load_embedded() -> None:
    """Load `embedded/` under the name `sisyphus`, since module names enter hashes and pickles."""
    folder = Path(__file__).with_name("embedded")
    if loaded := sys.modules.get("sisyphus"):
        if Path(loaded.__file__ or "").parent != folder:
            raise ImportError(f"another Sisyphus is already loaded from {loaded.__file__}")
        return
    spec = importlib.util.spec_from_file_location("sisyphus", folder / "__init__.py")
    assert spec is not None and spec.loader is not None
    module = sys.modules["sisyphus"] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        for name in [name for name in sys.modules if name.partition(".")[0] == "sisyphus"]:
            del sys.modules[name]
        raise


def place_in_config(error: BaseException) -> str:
    """The last line of the user's own code on the way to an error."""
    import traceback

    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if os.path.isabs(frame.filename)]
    places = [f"{os.path.relpath(frame.filename)}:{frame.lineno}: " for frame in frames]
    return next((place for place in reversed(places) if place.startswith(("config", "settings.py"))), "")
