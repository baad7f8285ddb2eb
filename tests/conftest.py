import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# A shell starts a background command with SIGINT ignored, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def an4_folder():
    folder = Path(os.environ.get("SIS_AN4_DIR") or Path(__file__).parents[2] / "shared/data/an4")
    if not (folder / "etc").is_dir():
        reason = f"AN4 is not in {folder}; set SIS_AN4_DIR to its folder"
        (pytest.fail if os.environ.get("DIMFLOW_REQUIRE_AN4") else pytest.skip)(reason)
    return folder.resolve()


@pytest.fixture
def setup(tmp_path):
    """An empty experiment folder in which `sis` can run."""
    from support.sis import Setup

    with Setup(tmp_path / "setup") as folder:
        yield folder
