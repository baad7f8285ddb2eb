"""Reading a network dict into checked layer definitions, in the order in which they can be built."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from dimflow.common.errors import ConfigError, describe_unknown
from dimflow.common.graphs import dependency_order
from dimflow.common.options import check_options, choose
from dimflow.engine.netdict import layers  # noqa: F401 (registers the built-in classes)
from dimflow.engine.netdict.behavior import Behavior
from dimflow.engine.netdict.registry import LAYERS, LayerClass

COMMON_OPTIONS = ("class", "from", "n_out", "out_dim", "target", "loss", "loss_opts", "loss_scale", "trainable")
SOURCE_OPTIONS = ("in_dim", "dropout", "dropout_noise_shape")


@dataclass(frozen=True)
class LayerDefinition:
    name: str
    layer_class: LayerClass
    sources: list[str]
    options: Mapping[str, Any]

    @property
    def place(self) -> str:
        return f'layer "{self.name}" (class "{self.layer_class.name}")'

    @property
    def references(self) -> dict[str, str]:
        """The options that name another layer."""
        named = self.layer_class.layer_options
        return {key: value for key, value in self.options.items() if key in named and isinstance(value, str)}

    @property
    def dependencies(self) -> list[str]:
        return [*self.sources, *self.references.values()]


def data_key(name: str) -> str | None:
    """The `extern_data` key that a name such as "data:classes" stands for."""
    return "data" if name == "data" else name.removeprefix("data:") if name.startswith("data:") else None


def parse_network(network: Mapping[str, Any], behavior: Behavior, *, with_losses: bool) -> list[LayerDefinition]:
    """The layers that the output and the losses need, each after those it reads."""
    definitions: dict[str, LayerDefinition] = {}

    def dependencies(name: str) -> list[str]:
        definition = definitions[name] = _parse_layer(name, network[name], behavior)
        needed = [other for other in definition.dependencies if data_key(other) is None]
        if missing := [other for other in needed if other not in network]:
            raise ConfigError(f"{definition.place}: {describe_unknown('layer', missing[0], [*network, 'data'])}")
        return needed

    roots = [
        name
        for name, options in network.items()
        if name == "output" or (with_losses and isinstance(options, Mapping) and options.get("loss"))
    ]
    return [definitions[name] for name in dependency_order(roots, dependencies)]


def _parse_layer(name: str, options: object, behavior: Behavior) -> LayerDefinition:
    with _located(f'layer "{name}"'):
        if not isinstance(options, Mapping) or "class" not in options:
            raise ConfigError(f'expected a dict with a "class", not {options!r}')
        layer_class = choose("layer class", options["class"], LAYERS)
    sources = options.get("from", "data" if layer_class.input_style else [])
    sources = list(sources) if isinstance(sources, list | tuple) else [sources]
    definition = LayerDefinition(name, layer_class, sources, options)
    with _located(definition.place):
        shared = COMMON_OPTIONS + (SOURCE_OPTIONS if layer_class.input_style == "source" else ())
        check_options(layer_class.function, options, also_known=shared)
        if not all(isinstance(source, str) for source in sources):
            raise ConfigError(f'"from" is the name of a layer or a list of names, not {options["from"]!r}')
        if layer_class.input_style and (not sources or ("from" not in options and behavior.from_is_required)):
            raise ConfigError('it has no input; name one under "from"')
    return definition


@contextmanager
def _located(place: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise type(error)(f"{place}: {error}") from None
