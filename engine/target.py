"""What the graph that is being traced will run on, for the ops that have more than one form. Loads without TensorFlow.

All forms of an op give the same results within rounding. They differ in speed, and in what can run them:

- `is_compiled()`: XLA compiles the graph, once for each shape of its inputs. No shape may then depend on a tensor's
  values (`tf.where(mask)`, `tf.boolean_mask`, a range up to the longest length), and kernels that only the host has
  (`CTCLoss`, `EditDistance`, sparse tensors, `numpy_function`) are missing. XLA fuses elementwise ops by itself.
- `on_gpu()`: the graph runs on a GPU, compiled or not. Launching a kernel or reading a value back costs more there than
  computing on padding does.

Both are false unless a caller such as the training step says otherwise.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_compiled: ContextVar[bool] = ContextVar("compiled", default=False)
_gpu: ContextVar[bool] = ContextVar("gpu", default=False)


def is_compiled() -> bool:
    return _compiled.get()


def on_gpu() -> bool:
    return _gpu.get()


@contextmanager
def tracing_for(*, compiled: bool = False, gpu: bool = False) -> Iterator[None]:
    """Trace gradients within this block too, since they may ask as well."""
    compiled_token, gpu_token = _compiled.set(compiled), _gpu.set(gpu)
    try:
        yield
    finally:
        _compiled.reset(compiled_token)
        _gpu.reset(gpu_token)
