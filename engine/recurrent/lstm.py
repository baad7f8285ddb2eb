"""A whole-sequence LSTM on plain arrays.

Each step does one product with the recurrent matrix and little else: the caller projects the inputs beforehand, and the
gradient of the matrix is one large product after the backward loop.
"""

from typing import Any

import tensorflow as tf

from dimflow.engine.precision import in_compute_type


def lstm_gates(sums: tf.Tensor, order: str) -> list[tf.Tensor]:
    """The candidate g and the input, forget and output gates, from sums that lie side by side in `order`."""
    parts = dict(zip(order, tf.split(sums, 4, axis=-1), strict=True))
    return [tf.tanh(parts["g"]), *(tf.sigmoid(parts[gate]) for gate in "ifo")]


def lstm_step(sums: tf.Tensor, cell: tf.Tensor, order: str) -> tuple[tf.Tensor, tf.Tensor]:
    g, i, f, o = lstm_gates(sums, order)
    cell = f * cell + i * g
    return cell, o * tf.tanh(cell)


def lstm_sequence(
    projected: tf.Tensor, recurrent: tf.Tensor, cell: tf.Tensor, output: tf.Tensor, order: str
) -> tuple[tf.Tensor, tf.Tensor]:
    """The cells and outputs [time, rows, units] for `projected` [time, rows, 4 * units], of at least one frame."""

    @tf.custom_gradient  # type: ignore[untyped-decorator]
    def run(projected: tf.Tensor, recurrent: tf.Tensor, first_cell: tf.Tensor, first_output: tf.Tensor) -> Any:
        def advance(state: tuple[tf.Tensor, ...], frame: tf.Tensor) -> tuple[tf.Tensor, ...]:
            sums = frame + in_compute_type(tf.matmul, state[2], recurrent)
            return sums, *lstm_step(sums, state[1], order)

        sums, cells, outputs = tf.scan(advance, projected, (projected[0], first_cell, first_output))

        def gradient(by_cells: tf.Tensor, by_outputs: tf.Tensor) -> tuple[tf.Tensor, ...]:
            g, i, f, o = lstm_gates(sums, order)
            squashed, earlier_cells = tf.tanh(cells), tf.concat([first_cell[None], cells[:-1]], axis=0)
            slopes = {
                "g": i * (1 - g * g),
                "i": g * i * (1 - i),
                "f": earlier_cells * f * (1 - f),
                "o": squashed * o * (1 - o),
            }
            transposed = tf.transpose(recurrent)

            def retreat(later: tuple[tf.Tensor, ...], frame: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, ...]:
                by_cell, by_output, forget, through_output, slope = frame
                by_output += later[2]
                by_cell += later[1] + by_output * through_output
                by_sums = tf.concat([by_output if gate == "o" else by_cell for gate in order], axis=1) * slope
                return by_sums, by_cell * forget, tf.matmul(by_sums, transposed)

            frames = (
                *map(tf.convert_to_tensor, (by_cells, by_outputs)),
                f,
                o * (1 - squashed * squashed),
                tf.concat([slopes[gate] for gate in order], axis=2),
            )
            zeros = tuple(map(tf.zeros_like, (projected[0], first_cell, first_output)))
            by_sums, by_cell, by_output = tf.scan(retreat, frames, zeros, reverse=True)
            earlier_outputs = tf.concat([first_output[None], outputs[:-1]], axis=0)
            return by_sums, tf.einsum("tru,trs->us", earlier_outputs, by_sums), by_cell[0], by_output[0]

        return (cells, outputs), gradient

    cells, outputs = run(*map(tf.convert_to_tensor, (projected, recurrent, cell, output)))
    return cells, outputs
