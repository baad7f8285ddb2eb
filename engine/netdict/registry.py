"""The layer classes. A layer is a function, and its signature gives its options and its dependencies."""

import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

from dimflow.engine.tensor import Tensor


@dataclass(frozen=True)
class LayerResult:
    """What a layer returns when it has more to offer than its output."""

    output: Tensor
    logits: Tensor | None = None  # the input of a final softmax


LayerFunction = Callable[..., Tensor | LayerResult]
F = TypeVar("F", bound=LayerFunction)


@dataclass(frozen=True)
class LayerClass:
    name: str
    function: LayerFunction
    input_style: Literal["source", "sources"] | None
    options: frozenset[str]
    layer_options: frozenset[str]  # those in which a string is the name of another layer


LAYERS: dict[str, LayerClass] = {}


def layer(name: str) -> Callable[[F], F]:
    """Register `function(scope, [source | sources], *, options...)` as the layer class `name`.

    A `source` is the layers under "from" joined along their features, after dropout; `sources` is the list of them.
    An option annotated with `Tensor` takes the name of a layer, and the function gets that layer's output.
    """

    def register(function: F) -> F:
        parameters = inspect.signature(function).parameters
        hints = typing.get_type_hints(function)
        options = frozenset(key for key, parameter in parameters.items() if parameter.kind is parameter.KEYWORD_ONLY)
        layer_options = frozenset(
            key for key in options if Tensor in (hints.get(key), *typing.get_args(hints.get(key)))
        )
        style: Literal["source", "sources"] | None = (
            "source" if "source" in parameters else "sources" if "sources" in parameters else None
        )
        LAYERS[name] = LayerClass(name, function, style, options, layer_options)
        return function

    return register
