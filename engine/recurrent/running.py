"""Running a cell along a dim, or for one step of a loop."""

from collections.abc import Mapping
from dataclasses import dataclass

import tensorflow as tf

from dimflow.engine import ops
from dimflow.engine.dims import Dim
from dimflow.engine.loops import Step, scan
from dimflow.engine.loops.loop import Tensors
from dimflow.engine.recurrent.cells import Cell
from dimflow.engine.scope import seed_for_step
from dimflow.engine.tensor import Axis, Tensor, where


@dataclass(frozen=True)
class CellResult:
    output: Tensor
    states: Tensors  # after each step
    last: Tensors  # after each sequence's last step


def run_cell(
    cell: Cell,
    x: Tensor,
    along: Dim | Step,
    *,
    out_dim: Dim,
    seed: tf.Tensor,
    initial: Mapping[str, Tensor] | None = None,
    reverse: bool = False,
) -> CellResult:
    """States start at 0 unless they are in `initial`. With `reverse`, each sequence starts at its own last frame."""
    first = {name: (initial or {}).get(name) or ops.full([Axis.static(out_dim)], 0) for name in cell.state_names}
    if not isinstance(along, Dim):
        state = {name: along.child(name).previous(value.with_finite_padding) for name, value in first.items()}
        output, state = _step(cell, cell.project(x), state, out_dim, seed_for_step(seed, along.index.raw))
        state = {name: along.child(name).keep(value) for name, value in state.items()}
        return CellResult(output, state, state)

    projected = cell.project(ops.reverse(x, along) if reverse else x)
    if cell.sequence:
        states = _whole_sequence(cell, projected, along, first, out_dim)
        output = states[cell.state_names[-1]]
    else:

        def body(step: Step, state: Tensors, frames: Tensors) -> tuple[Tensors, Tensors]:
            output, state = _step(cell, frames["x"], state, out_dim, seed_for_step(seed, step.index.raw))
            return state, {":output": output, **state}

        states = dict(scan(body, first, {"x": projected}, time=along)[1])
        output = states.pop(":output")
    sizes = x.axis(along).sizes()
    last = {name: where(sizes > 0, ops.gather(each, along, sizes - 1), first[name]) for name, each in states.items()}

    def in_order(y: Tensor) -> Tensor:
        y = ops.reverse(y, along) if reverse else y
        inner = [dim for dim in projected.dims[:-1] if dim in y.dims]
        return y.transposed([*y.other_dims(*inner, out_dim), *inner, out_dim])

    return CellResult(in_order(output), {name: in_order(each) for name, each in states.items()}, last)


def _step(
    cell: Cell, projected: Tensor, state: Tensors, out_dim: Dim, seed: tf.Tensor
) -> tuple[Tensor, dict[str, Tensor]]:
    gates = projected.feature_dim
    rows, units = ops.Rows([projected, *state.values()], [gates, out_dim]), [Axis.static(out_dim)]
    output, new = cell.step(
        rows.flatten(projected, gates), [rows.flatten(state[name], out_dim) for name in cell.state_names], seed
    )
    return rows.restore(output, units), {
        name: rows.restore(raw, units) for name, raw in zip(cell.state_names, new, strict=True)
    }


def _whole_sequence(cell: Cell, projected: Tensor, time: Dim, first: Tensors, out_dim: Dim) -> dict[str, Tensor]:
    assert cell.sequence is not None
    gates = projected.feature_dim
    rows = ops.Rows([projected, *first.values()], [time, gates, out_dim])
    extent = projected.extent(time)
    frames = tf.transpose(rows.flatten(projected, time, gates), [1, 0, 2])
    frames = tf.pad(frames, [[0, tf.maximum(1 - extent, 0)], [0, 0], [0, 0]])
    states = cell.sequence(frames, *(rows.flatten(first[name], out_dim) for name in cell.state_names))
    axes = [projected.axis(time), Axis.static(out_dim)]
    return {
        name: rows.restore(tf.transpose(raw[:extent], [1, 0, 2]), axes)
        for name, raw in zip(cell.state_names, states, strict=True)
    }
