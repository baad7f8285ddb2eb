"""The keys of a config that training reads."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dimflow.common.errors import ConfigError
from dimflow.common.options import check_options

_MODEL_KEYS = ("network", "extern_data", "behavior_version", "random_seed", "target")


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    train: Any
    dev: Any = None
    num_epochs: int
    batch_size: int | None = None
    max_seqs: int | None = None
    optimizer: Mapping[str, Any] = field(default_factory=lambda: {"class": "adam"})
    learning_rate: float
    learning_rate_schedule: Mapping[str, Any] = field(default_factory=lambda: {"class": "constant"})
    gradient_clip_global_norm: float = 0.0
    model: str  # Checkpoints are called <model>.001 and so on.
    learning_rate_file: str | None = None

    def __post_init__(self) -> None:
        for name in ("num_epochs", "batch_size", "max_seqs", "learning_rate"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | float) and value > 0):
                raise ConfigError(f"{name} must be a positive number, not {value!r}")
        if self.batch_size is None and self.max_seqs is None:
            raise ConfigError("limit the batches with batch_size (padded frames), max_seqs or both")

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "TrainOptions":
        try:
            check_options(cls, config, also_known=_MODEL_KEYS)
        except ConfigError as error:
            raise ConfigError(f"training config: {error}") from None
        return cls(**{each.name: config[each.name] for each in dataclasses.fields(cls) if each.name in config})
