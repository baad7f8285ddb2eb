"""The losses that a layer can carry under "loss"."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from dimflow.common.errors import ConfigError
from dimflow.common.options import check_options, choose
from dimflow.engine import ops
from dimflow.engine.netdict.layer_scope import LayerScope
from dimflow.engine.netdict.registry import LayerResult
from dimflow.engine.network import Loss
from dimflow.engine.tensor import Tensor, elementwise

_COMMON_OPTIONS = ("scale", "use_normalized_loss")


def layer_loss(scope: LayerScope, result: LayerResult, target: Tensor) -> Loss:
    function = choose("loss", scope.options["loss"], LOSSES)
    options: Mapping[str, Any] = scope.options.get("loss_opts") or {}
    check_options(function, options, also_known=_COMMON_OPTIONS)
    if "scale" in options and "loss_scale" in scope.options:
        raise ConfigError('give the scale as "loss_scale" or in "loss_opts", not in both')
    total = function(
        scope, result, target, **{key: value for key, value in options.items() if key not in _COMMON_OPTIONS}
    )
    count = tf.cast(tf.reduce_sum(target.axis(scope.dim(target, "T")).sizes().raw), tf.float32)
    scale = options.get("scale", scope.options.get("loss_scale", 1.0))
    return Loss(total, count, scale, options.get("use_normalized_loss", False))


def ctc(scope: LayerScope, result: LayerResult, target: Tensor, *, output_in_log_space: bool = False) -> tf.Tensor:
    """CTC over the layer's probabilities, with the blank as the last class."""
    scores = result.logits or result.output
    if result.logits is None and not output_in_log_space:
        scores = elementwise(lambda raw: tf.math.log(tf.maximum(raw, 1e-20)), scores)
    time, classes, label_time = scope.dim(scores, "T"), scope.dim(scores, "F"), scope.dim(target, "T")
    return tf.reduce_sum(ops.ctc_loss(scores, target, time=time, classes=classes, label_time=label_time).raw)


LOSSES: dict[str, Callable[..., tf.Tensor]] = {"ctc": ctc}
