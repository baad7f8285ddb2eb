"""Running RETURNN-style configs. TensorFlow is only loaded if the config asks for it."""

from dimflow.engine.config.imports import returnn_imports
from dimflow.engine.config.loader import config_errors, load_config

__all__ = ["config_errors", "load_config", "returnn_imports"]
