"""Making `import sisyphus` work without installing a top-level package of that name."""

import importlib.util
import sys
from pathlib import Path


def ensure_sisyphus() -> None:
    """Keep the Sisyphus that is running or installed; otherwise load the embedded one."""
    if "sisyphus" in sys.modules:
        return
    spec = importlib.util.find_spec("sisyphus")
    # The package of that name on PyPI is unrelated, and has no such file.
    if spec is None or spec.origin is None or not Path(spec.origin).with_name("job_path.py").exists():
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
