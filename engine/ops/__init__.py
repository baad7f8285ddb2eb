"""Ops on dim-tagged tensors.

Each op names the dims it works on and lets all others ride along, and returns the dims it makes.
A sequence's result never depends on its batch or on what the padding holds.
"""

from dimflow.engine.ops.activations import activate, log_softmax, softmax
from dimflow.engine.ops.convolution import conv, pool
from dimflow.engine.ops.ctc import ctc_greedy_search, ctc_loss
from dimflow.engine.ops.dense import embed, linear
from dimflow.engine.ops.indexing import gather, slice_dim, slice_nd
from dimflow.engine.ops.noise import dropout
from dimflow.engine.ops.normalization import layer_norm
from dimflow.engine.ops.reshaping import concat, match_axis, merge_dims, rename_dim, split_dim
from dimflow.engine.ops.windows import Window

__all__ = [
    "Window",
    "activate",
    "concat",
    "conv",
    "ctc_greedy_search",
    "ctc_loss",
    "dropout",
    "embed",
    "gather",
    "layer_norm",
    "linear",
    "log_softmax",
    "match_axis",
    "merge_dims",
    "pool",
    "rename_dim",
    "slice_dim",
    "slice_nd",
    "softmax",
    "split_dim",
]
