"""A network together with its inputs and its parameters."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from dimflow.common.errors import ConfigError
from dimflow.engine import checks
from dimflow.engine.extern_data import Batch, ExternData
from dimflow.engine.netdict.behavior import Behavior
from dimflow.engine.netdict.builder import DictNetwork
from dimflow.engine.network import Network, NetworkOutput
from dimflow.engine.scope import ParameterSpec, Scope
from dimflow.engine.tensor import Tensor


@dataclass(frozen=True)
class Blueprint:
    """What tracing a network shows, without data and without allocating a parameter."""

    parameters: dict[str, ParameterSpec]
    keys: list[str]  # the inputs that it reads
    result: NetworkOutput


class Model:
    def __init__(self, network: Network, extern_data: ExternData, *, seed: int = 42) -> None:
        self.network, self.extern_data, self.seed = network, extern_data, seed
        self.variables: dict[str, tf.Variable] = {}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Model":
        """Read `network`, `extern_data`, `behavior_version` and `random_seed` of a RETURNN-style config."""
        for key in ("network", "extern_data"):
            if not isinstance(config.get(key), Mapping):
                raise ConfigError(f'the config needs a dict "{key}"')
        extern_data = ExternData(config["extern_data"])
        behavior = Behavior.of_version(config.get("behavior_version", 0))
        network = DictNetwork(config["network"], extern_data, behavior, default_target=config.get("target", "classes"))
        return cls(network, extern_data, seed=config.get("random_seed", 42))

    def trace(self, *, with_losses: bool) -> Blueprint:
        """Find the parameters, inputs and dims by running the network on placeholders."""
        specs: dict[str, ParameterSpec] = {}

        def declare(spec: ParameterSpec) -> tf.Tensor:
            if (shape := specs.setdefault(spec.name, spec).shape) != spec.shape:
                raise ConfigError(f'the parameter "{spec.name}" is used with the shapes {shape} and {spec.shape}')
            return tf.compat.v1.placeholder(tf.float32, spec.shape)

        keys = [key for key, spec in self.extern_data.items() if with_losses or spec.available_for_inference]
        with tf.Graph().as_default(), checks.collect():
            signature = self.extern_data.signature(keys)
            batch = {name: tf.compat.v1.placeholder(spec.dtype, spec.shape) for name, spec in signature.items()}
            inputs = _RecordedInputs(self.extern_data.bind(batch))
            result = self.network(self._scope(declare, with_losses, 0), inputs, with_losses=with_losses)
        return Blueprint(specs, [key for key in keys if key in inputs.read], result)

    def build(self, *, with_losses: bool) -> Blueprint:
        """Trace the network, and create the parameters that it does not have yet."""
        blueprint = self.trace(with_losses=with_losses)
        for name, spec in blueprint.parameters.items():
            if name not in self.variables:
                self.variables[name] = spec.create(self.seed)
        return blueprint

    def __call__(
        self, batch: Batch, *, with_losses: bool = False, training: bool = False, step: int | tf.Tensor = 0
    ) -> NetworkOutput:
        """Run a built model, eagerly or inside a `tf.function`."""
        scope = self._scope(lambda spec: self.variables[spec.name], training, step)
        return self.network(scope, self.extern_data.bind(batch), with_losses=with_losses)

    def _scope(self, lookup: Callable[[ParameterSpec], tf.Tensor], training: bool, step: int | tf.Tensor) -> Scope:
        return Scope(lookup, training, tf.stack([tf.constant(self.seed, tf.int64), tf.cast(step, tf.int64)]))


class _RecordedInputs(Mapping[str, Tensor]):
    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self._tensors = tensors
        self.read: set[str] = set()

    def __getitem__(self, key: str) -> Tensor:
        self.read.add(key)
        return self._tensors[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)
