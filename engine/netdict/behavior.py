"""The defaults that depend on a config's `behavior_version`, in one table."""

from dataclasses import dataclass

from dimflow.common.errors import ConfigError

LATEST_VERSION = 38


@dataclass(frozen=True)
class Behavior:
    """The defaults of version 0. `_CHANGES` says which later version changes what."""

    version: int = 0
    from_is_required: bool = False
    merge_dims_keeps_listed_order: bool = False
    conv_with_bias: bool = False

    @classmethod
    def of_version(cls, version: int) -> "Behavior":
        if not isinstance(version, int) or not 0 <= version <= LATEST_VERSION:
            raise ConfigError(f"behavior_version must be from 0 to {LATEST_VERSION}, not {version!r}")
        return cls(version, **{name: value for since, name, value in _CHANGES if version >= since})


_CHANGES = [
    (1, "from_is_required", True),
    (6, "merge_dims_keeps_listed_order", True),
    (10, "conv_with_bias", True),
]
