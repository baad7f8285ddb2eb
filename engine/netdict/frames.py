"""Building the layers of one block: once, or for one step of a loop."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dimflow.common.errors import ConfigError, describe_unknown
from dimflow.common.graphs import dependency_order
from dimflow.engine import checks, ops
from dimflow.engine.dims import Dim
from dimflow.engine.errors import located
from dimflow.engine.extern_data import ExternData
from dimflow.engine.loops import Step
from dimflow.engine.loops.planning import Plan
from dimflow.engine.loops.step import reordered
from dimflow.engine.netdict.behavior import Behavior
from dimflow.engine.netdict.graph import Block, Node, Ref, map_leaves
from dimflow.engine.netdict.layer_scope import LayerScope
from dimflow.engine.netdict.outputs import finished
from dimflow.engine.netdict.registry import LayerResult, Link
from dimflow.engine.netdict.sharing import Parameters
from dimflow.engine.netdict.sources import joined_source
from dimflow.engine.netdict.templates import first_values, initial_output
from dimflow.engine.network import Emission
from dimflow.engine.scope import Scope
from dimflow.engine.tensor import Axis, Tensor


@dataclass
class Run:
    """What all frames of one run through a network share."""

    behavior: Behavior
    extern_data: ExternData
    inputs: Mapping[str, Tensor]
    config: Mapping[str, Any]
    parameters: Parameters = field(default_factory=Parameters)
    defined_dims: dict[Dim, Dim] = field(default_factory=dict)  # those declared without a size, as layers made them
    origins: dict[Dim, Node] = field(default_factory=dict)  # the layer that first made each dim
    beam_scores: dict[Dim, Tensor] = field(default_factory=dict)  # of the searches that have ended
    layers: dict[str, Tensor] = field(default_factory=dict)
    emissions: dict[str, Emission] = field(default_factory=dict)
    summary: dict[str, tuple[str, str]] = field(default_factory=dict)
    plans: dict[str, Plan[str]] = field(default_factory=dict)


@dataclass(eq=False)
class Frame:
    """`loop` is the current step or, for layers that have left their loop, the axis of all steps."""

    run: Run
    scope: Scope
    block: Block
    parent: Frame | None = None
    loop: Step | Axis | None = None
    adapt: Callable[[Tensor], Tensor] | None = None  # is applied to all that is read from outside
    results: dict[Node, LayerResult] = field(default_factory=dict)
    previous: dict[Ref, Tensor] | None = None  # stands in for "prev:" while the dims of a loop are being found
    axes: dict[Dim, Axis] = field(default_factory=dict)

    def child(self, block: Block, **changes: Any) -> Frame:
        return dataclasses.replace(Frame(self.run, self.scope, block, self, self.loop), **changes)

    @property
    def in_step(self) -> bool:
        return isinstance(self.loop, Step) or (self.parent is not None and self.parent.in_step)

    def build_all(self) -> None:
        self.build_in_order([node for node in self.block.nodes if node.layer_class])

    def build_in_order(self, nodes: list[Node]) -> None:
        """Build the layers, each after those it reads. In a step, also keep what the next one reads as "prev:"."""
        wanted, stepwise = set(nodes), isinstance(self.loop, Step)
        remembered = [ref for node in nodes for ref in node.needs if ref.previous and not ref.only_parameters]
        remembered = [ref for ref in dict.fromkeys(remembered) if self.block.member(ref.node)] if stepwise else []
        if not all(self._memory(ref).has_state for ref in remembered):
            for ref, value in first_values(self, nodes, remembered).items():
                self._memory(ref).previous(value.with_finite_padding)

        def comes_first(ref: Ref) -> bool:
            return not ref.previous and not (ref.only_parameters and self.block.is_loop and stepwise)

        for node in dependency_order(
            nodes, lambda node: [each for each in self.block.reads(node, comes_first) if each in wanted]
        ):
            self.build(node)
        for ref in remembered:
            self._memory(ref).keep(self.read(dataclasses.replace(ref, previous=False)).output)

    def layer_scope(self, node: Node) -> LayerScope:
        return LayerScope(self.run.parameters.scope_of(node, self.scope, lambda ref: self.read(ref).output), node, self)

    def build(self, node: Node) -> None:
        reorderings = self.loop.turn.reorderings if isinstance(self.loop, Step) else []
        known = len(reorderings)
        with located(node.place, lambda: self._describe_inputs(node)), checks.located(node.place):
            scope = self.layer_scope(node)
            result = self._call(scope)
            result = finished(scope, LayerResult(result) if isinstance(result, Tensor) else result)
        for sources in reorderings[known:]:  # A search has moved on, and so must all that this step has computed.
            self.results = {key: each.map(partial(reordered, sources=sources)) for key, each in self.results.items()}
        self.add(node, result)
        self.run.summary[node.path] = node.options["class"], str(result.output)
        if not self.in_step:
            self.run.layers[node.path] = result.output

    def add(self, node: Node, result: LayerResult) -> None:
        self.results[node] = result
        for dim in result.output.dims:
            self.run.origins.setdefault(dim, node)
            if not dim.is_static and dim not in self.axes:
                self.axes[dim] = result.output.axis(dim)

    def _call(self, scope: LayerScope) -> Tensor | LayerResult:
        node, layer_class = scope.node, scope.node.layer_class
        assert layer_class is not None
        results, style = [self.read(ref) for ref in node.sources], layer_class.input_style
        keywords = {key: value for key, value in node.options.items() if key in layer_class.options}
        for key in keywords.keys() & layer_class.links.keys():
            keywords[key] = self.follow(keywords[key], layer_class.links[key])
        keywords |= node.bodies
        if style is None:
            return layer_class.function(scope, **keywords)
        if not results and not layer_class.traits.input_is_optional:
            raise ConfigError('it has no input; name one under "from"')
        sources = [result.output for result in results]
        inputs = (
            results
            if style == "results"
            else sources
            if style == "sources"
            else joined_source(scope, sources)
            if sources
            else None
        )
        return layer_class.function(scope, inputs, **keywords)

    def follow(self, value: Any, link: Link) -> Any:
        """The value of an option, with what the layers that it names have given."""
        return map_leaves(value, Ref, self.read if link.whole else lambda ref: self.read(ref).output)

    def read(self, ref: Ref) -> LayerResult:
        if self.parent and not self.block.member(ref.node):
            result = self.parent.read(ref)
            return result.map(self.adapt) if self.adapt else result
        if ref.previous:
            return LayerResult(self._previous(ref))
        if ref.node not in self.results:
            self.add(ref.node, LayerResult(self._data(ref.node.path.removeprefix("data:"))))
        result = self.results[ref.node]
        if ref.part is None:
            return result
        if ref.part not in result.parts:
            raise ConfigError(f'layer "{ref.node}" has an {describe_unknown("part", ref.part, result.parts)}')
        return LayerResult(result.parts[ref.part])

    def _data(self, key: str) -> Tensor:
        self.run.extern_data.spec(key)
        if key not in self.run.inputs:
            raise ConfigError(
                f'"{key}" is not known in search, unless it is declared with "available_for_inference": True'
            )
        return self.run.inputs[key]

    def _previous(self, ref: Ref) -> Tensor:
        if self.previous is not None:
            return self.previous[ref]
        if isinstance(self.loop, Step):
            return self.loop.turn.before[self._memory(ref).name]
        assert self.loop is not None
        x = ops.broadcast(self.read(dataclasses.replace(ref, previous=False)).output, [self.loop])
        return ops.shift(x, self.loop.dim, 1, value=initial_output(self, ref, x))

    def _memory(self, ref: Ref) -> Step:
        assert isinstance(self.loop, Step)
        return self.loop.root(str(ref) if self.block.is_loop else f"{ref} in {self.block.owner}")

    def classes_of(self, target: Ref) -> Dim:
        """The vocabulary or the features of a target, which need no data if it is an input."""
        if target.node.layer_class is None and target.node.owner is None:
            return self.run.extern_data.classes(target.node.path.removeprefix("data:"))
        x = self.read(target).output
        return x.sparse_dim or x.feature_dim

    def known_axis(self, dim: Dim, *, of_targets: bool = True) -> Axis | None:
        if axis := self.axes.get(dim):
            return axis
        if self.parent:
            return self.parent.known_axis(dim, of_targets=of_targets)
        # Asking for a target's lengths makes the network need it, also where there is none.
        specs = {key: self.run.extern_data[key] for key in self.run.inputs}
        keys = [key for key, spec in specs.items() if dim.is_batch or dim in spec.dims]
        usable = [key for key in keys if specs[key].available_for_inference] or (keys if of_targets else [])
        return self.run.inputs[usable[0]].axis(dim) if usable else None

    def _describe_inputs(self, node: Node) -> str:
        lines = []
        for ref in dict.fromkeys(ref for ref in node.sources or node.needs if not ref.only_parameters):
            x = self.read(ref).output
            made = {dim: self.run.origins.get(dim) for dim in x.inner_dims}
            origins = [
                f'{dim.name} from layer "{by}"{_strides(by)}' for dim, by in made.items() if by and by.layer_class
            ]
            lines.append(
                f'\n  "{str(ref).replace("data:data", "data")}"  {x}'
                + (f"    with {', '.join(origins)}" if origins else "")
            )
        return "".join(lines)


def _strides(node: Node) -> str:
    causes = [f"{key}={node.options[key]}" for key in ("strides", "stride", "pool_size") if key in node.options]
    return f" ({causes[0]})" if causes else ""
