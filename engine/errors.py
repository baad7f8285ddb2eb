"""The engine's errors."""

from dimflow.common.errors import ConfigError, DimflowError


class DimMismatchError(ConfigError):
    """A tensor does not have the dims that an op needs. Raised while a network is built, before any data is read."""


class CheckError(DimflowError):
    """The data of a batch broke a run-time check."""
