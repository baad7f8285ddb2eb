"""Transposed convolution."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from dimflow.common.errors import ConfigError, describe_unknown
from dimflow.engine.dims import Dim, ceil_div, minus
from dimflow.engine.ops.dense import check_weight
from dimflow.engine.ops.rows import Rows
from dimflow.engine.precision import in_compute_type
from dimflow.engine.tensor import Axis, Tensor


@dataclass(frozen=True)
class Upsampling:
    """Each position along `dim` adds to `size` outputs, `stride` after the one before. `crop` is cut from both ends."""

    dim: Dim
    size: int
    stride: int
    padding: str = "same"
    output_padding: int | None = None
    crop: int = 0

    def __post_init__(self) -> None:
        if self.padding not in ("same", "valid"):
            raise ConfigError(describe_unknown("padding", self.padding, ("same", "valid")))
        if min(self.size, self.stride) < 1 or min(self.crop, self.output_padding or 0) < 0:
            raise ConfigError(f"sizes and strides must be positive, and paddings at least 0: {self}")

    @property
    def surplus(self) -> int:
        """By how much the output, before cropping, is longer than `stride` times the input."""
        if self.output_padding is None:
            return max(self.size - self.stride, 0) if self.padding == "valid" else 0
        return self.size - self.stride - (self.size // 2 * 2 if self.padding == "same" else 0) + self.output_padding

    @property
    def start(self) -> int:
        return max(self.size - self.stride - self.surplus, 0) // 2 + self.crop

    def count(self, length: Any) -> Any:
        return minus(length * self.stride, 2 * self.crop - self.surplus)


def transposed_conv(
    x: Tensor,
    weight: tf.Tensor,
    bias: tf.Tensor | None = None,
    *,
    steps: Sequence[Upsampling],
    in_dim: Dim,
    out_dim: Dim,
) -> tuple[Tensor, tuple[Dim, ...]]:
    """`weight` is [sizes..., out, in]. Returns the new dim of each upsampling."""
    if not 1 <= len(steps) <= 3:
        raise ConfigError(f"a transposed convolution works along 1 to 3 dims, not {len(steps)}")
    check_weight(weight, [*(step.size for step in steps), out_dim.static_size, in_dim.static_size])
    dims = [step.dim for step in steps]
    for dim in dims:
        x = x.fill_padding(dim, 0)
    rows, targets = Rows([x], [*dims, in_dim]), [x.axis(step.dim).resized(step.count) for step in steps]
    # More zeros make room for any output padding, and spare the kernel an empty input.
    extra = [1 + ceil_div(max(step.surplus, 0), step.stride) for step in steps]
    raw = tf.pad(rows.flatten(x, *dims, in_dim), [[0, 0], *([0, amount] for amount in extra), [0, 0]])
    sizes = [(x.extent(s.dim) + n) * s.stride + max(s.size - s.stride, 0) for s, n in zip(steps, extra, strict=True)]
    shape, strides = [rows.count, *sizes, out_dim.static_size], [step.stride for step in steps]
    raw = in_compute_type(lambda *arrays: tf.nn.conv_transpose(*arrays, shape, strides, "VALID"), raw, weight)
    cuts = [slice(step.start, step.start + target.extent) for step, target in zip(steps, targets, strict=True)]
    raw = raw[(slice(None), *cuts)]
    result = rows.restore(raw if bias is None else raw + bias, [*targets, Axis.static(out_dim)])
    return result, tuple(target.dim for target in targets)
