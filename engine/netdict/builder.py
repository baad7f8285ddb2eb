"""Building the layers of a network dict, one after the other."""

from collections.abc import Mapping
from typing import Any

from dimflow.common.errors import ConfigError
from dimflow.engine import checks
from dimflow.engine.dims import Dim
from dimflow.engine.errors import DimMismatchError
from dimflow.engine.extern_data import ExternData
from dimflow.engine.netdict.behavior import Behavior
from dimflow.engine.netdict.layer_scope import LayerScope
from dimflow.engine.netdict.losses import layer_loss
from dimflow.engine.netdict.parsing import LayerDefinition, data_key, parse_network
from dimflow.engine.netdict.registry import LayerResult
from dimflow.engine.netdict.sources import joined_source
from dimflow.engine.network import Loss, NetworkOutput
from dimflow.engine.scope import Scope
from dimflow.engine.tensor import Tensor


class DictNetwork:
    """A RETURNN-style network dict as a `Network`."""

    def __init__(
        self, layers: Mapping[str, Any], extern_data: ExternData, behavior: Behavior, *, default_target: str = "classes"
    ) -> None:
        self.layers, self.extern_data, self.behavior, self.default_target = (
            layers,
            extern_data,
            behavior,
            default_target,
        )

    def __call__(self, scope: Scope, inputs: Mapping[str, Tensor], *, with_losses: bool) -> NetworkOutput:
        construction = _Construction(self, scope, inputs, with_losses)
        for definition in parse_network(self.layers, self.behavior, with_losses=with_losses):
            construction.add(definition)
        if (result := construction.results.get("output")) is None:
            return NetworkOutput(losses=construction.losses)
        return NetworkOutput(result.output, result.logits, construction.losses)


class _Construction:
    """One run through a network."""

    def __init__(self, network: DictNetwork, scope: Scope, inputs: Mapping[str, Tensor], with_losses: bool) -> None:
        self.network, self.scope, self.inputs, self.with_losses = network, scope, inputs, with_losses
        self.results: dict[str, LayerResult] = {}
        self.losses: dict[str, Loss] = {}
        self.defined_dims: dict[Dim, Dim] = {}
        self.origins: dict[Dim, str] = {
            dim: "" for spec in network.extern_data.values() for dim in spec.dims
        }  # the layer that first made each dim

    def add(self, definition: LayerDefinition) -> None:
        try:
            with checks.located(definition.place):
                self._build(definition)
        except DimMismatchError as error:
            raise DimMismatchError(f"{definition.place}: {error}{self._describe_inputs(definition)}") from None
        except ConfigError as error:
            raise ConfigError(f"{definition.place}: {error}") from None

    def _build(self, definition: LayerDefinition) -> None:
        options, layer_class = definition.options, definition.layer_class
        target = options.get("target", self.network.default_target if options.get("loss") else None)
        classes = self.network.extern_data.spec(target).classes if target else None
        scope = LayerScope(
            self.scope.child(definition.name, trainable=options.get("trainable", True)),
            self.network.behavior,
            options,
            classes + 1 if classes and options.get("loss") == "ctc" else classes,
            self.defined_dims,
        )
        sources = [self._tensor(name) for name in definition.sources]
        arguments: list[Any] = []
        if layer_class.input_style:
            arguments.append(joined_source(scope, sources) if layer_class.input_style == "source" else sources)
        keywords = {key: value for key, value in options.items() if key in layer_class.options}
        keywords |= {key: self._tensor(name) for key, name in definition.references.items()}

        result = layer_class.function(scope, *arguments, **keywords)
        result = _with_declared_features(
            scope, definition, LayerResult(result) if isinstance(result, Tensor) else result
        )
        self.results[definition.name] = result
        for dim in result.output.dims:
            self.origins.setdefault(dim, "" if dim.is_batch else definition.name)
        if self.with_losses and options.get("loss"):
            self.losses[definition.name] = layer_loss(scope, result, self._tensor(f"data:{target}"))

    def _tensor(self, name: str) -> Tensor:
        if (key := data_key(name)) is None:
            return self.results[name].output
        self.network.extern_data.spec(key)
        if key not in self.inputs:
            raise ConfigError(f'"{key}" is only known in training; declare it with "available_for_inference": True')
        return self.inputs[key]

    def _describe_inputs(self, definition: LayerDefinition) -> str:
        lines = []
        for name in definition.dependencies:
            x = self._tensor(name)
            made = [f'{dim.name} from layer "{self.origins[dim]}"' for dim in x.dims if self.origins.get(dim)]
            lines.append(f'\n  "{name}"  {x}' + (f"    with {', '.join(made)}" if made else ""))
        return "".join(lines)


def _with_declared_features(scope: LayerScope, definition: LayerDefinition, result: LayerResult) -> LayerResult:
    """Hold a layer to its `n_out` and `out_dim`, also where its class has no use for them."""
    size = definition.options.get("n_out")
    declared = None if "out_dim" in definition.layer_class.options else definition.options.get("out_dim")
    if size is None and declared is None:
        return result
    features = result.output.sparse_dim or scope.dim(result.output, "F")
    if size is not None and size != features.size:
        raise DimMismatchError(f'"n_out" is {size}, but the layer gives {features.size} features')
    logits = result.logits and scope.declare(result.logits, features, declared)
    return LayerResult(scope.declare(result.output, features, declared), logits)
