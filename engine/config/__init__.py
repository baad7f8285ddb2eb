"""Running RETURNN-style configs. TensorFlow is only loaded if the config asks for it."""

from dimflow.engine.config.imports import returnn_imports
from dimflow.engine.config.loader import config_errors, load_config
from dimflow.engine.config.stages import config_for_epoch

__all__ = ["config_errors", "config_for_epoch", "load_config", "returnn_imports"]
