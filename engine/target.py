"""What the graph that is being traced will run on, for the ops that have more than one form. Loads without TensorFlow.

All forms of an op give the same results within rounding. They differ in speed, and in what can run them:

- `is_compiled()`: XLA compiles the graph, once for each shape of its inputs. No shape may then depend on a tensor's
  values (`tf.where(mask)`, `tf.boolean_mask`, a range up to the longest length), and kernels that only the host has
  (`CTCLoss`, `EditDistance`, sparse tensors, `numpy_function`) are missing. XLA fuses elementwise ops by itself.
- `on_gpu()`: the graph runs on a GPU, compiled or not. Launching a kernel or reading a value back costs more there than
  computing on padding does.
- `real_rows()`: a compiled step's batch is filled up with rows that are no sequences. This is then a bool for each row.
  `ops.reduce` and `ops.count` leave those rows out, so whatever sums over the batch must use them.

All are false or None unless a caller such as the training step says otherwise.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple


class _Target(NamedTuple):
    compiled: bool = False
    gpu: bool = False
    real_rows: Any = None


_PLAIN = _Target()
_target: ContextVar[_Target] = ContextVar("target", default=_PLAIN)


def is_compiled() -> bool:
    return _target.get().compiled


def on_gpu() -> bool:
    return _target.get().gpu


def real_rows() -> Any:
    return _target.get().real_rows


@contextmanager
def tracing_for(*, compiled: bool = False, gpu: bool = False, real_rows: Any = None) -> Iterator[None]:
    """Trace gradients within this block too, since they may ask as well."""
    token = _target.set(_Target(compiled, gpu, real_rows))
    try:
        yield
    finally:
        _target.reset(token)
