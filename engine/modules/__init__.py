"""Models in Python, over the same ops as network dicts.

A module is a frozen dataclass of settings. It is called with a scope, whose path names its parameters, so it can be
defined, hashed and pickled without TensorFlow. `ops`, `loops` and `tf` are imported when they are first used.
"""

from dimflow.engine.deferred import loops, ops, tf
from dimflow.engine.modules.attention import CrossAttention, Memory, SelfAttention
from dimflow.engine.modules.basic import (
    LSTM,
    BatchNorm,
    Conv,
    FeedForward,
    LayerNorm,
    Linear,
    RMSNorm,
    dropout,
    residual,
)
from dimflow.engine.modules.conformer import ConformerEncoder
from dimflow.engine.modules.models import AttentionModel, CtcModel, Encoder, TransducerModel, mean_loss
from dimflow.engine.modules.transformer import TransformerDecoder
from dimflow.engine.network import Loss, NetworkOutput

__all__ = [
    "LSTM",
    "AttentionModel",
    "BatchNorm",
    "ConformerEncoder",
    "Conv",
    "CrossAttention",
    "CtcModel",
    "Encoder",
    "FeedForward",
    "LayerNorm",
    "Linear",
    "Loss",
    "Memory",
    "NetworkOutput",
    "RMSNorm",
    "SelfAttention",
    "TransducerModel",
    "TransformerDecoder",
    "dropout",
    "loops",
    "mean_loss",
    "ops",
    "residual",
    "tf",
]
