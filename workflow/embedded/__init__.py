"""dimflow's implementation of the Sisyphus API. `dimflow.workflow.bootstrap` loads it under the name `sisyphus`."""

if __name__ != "sisyphus":  # A second copy would have a graph of its own, which no manager sees.
    raise ImportError("import dimflow.jobs first, and then this package as `sisyphus`")

from . import global_settings as gs
from . import toolkit as tk
from .job import Job
from .job_path import Path
from .loader import load_settings
from .recipe_imports import install_recipe_finders
from .task import Task
from .toolkit import setup_path

__all__ = ["Job", "Path", "Task", "gs", "setup_path", "tk"]

install_recipe_finders()
load_settings()
