"""Turning the layers under "from" into the one input that most layers take."""

from collections.abc import Mapping, Sequence

from dimflow.common.errors import ConfigError
from dimflow.engine import ops
from dimflow.engine.dims import Dim
from dimflow.engine.netdict.layer_scope import LayerScope
from dimflow.engine.tensor import Tensor


def joined_source(scope: LayerScope, sources: Sequence[Tensor]) -> Tensor:
    """The sources side by side along their features, after the layer's dropout."""
    x = sources[0]
    if len(sources) > 1:
        features = [scope.dim(source, "F") for source in sources]
        x, joined = ops.concat(*zip(scope.align(sources, ignore=features), features, strict=True))
        x = scope.declare(x, joined, scope.options.get("in_dim"))
    if (rate := scope.options.get("dropout")) and scope.scope.training:
        x = ops.dropout(x, rate, seed=scope.scope.random_seed("dropout"), shared_dims=_shared_noise_dims(scope, x))
    return x


def _shared_noise_dims(scope: LayerScope, x: Tensor) -> set[Dim]:
    """As in RETURNN, one mask serves the whole batch and all frames unless `dropout_noise_shape` says otherwise."""
    shape = scope.options.get("dropout_noise_shape") or {}
    if not isinstance(shape, Mapping) or any(size not in (1, "x", -1, None) for size in shape.values()):
        raise ConfigError(f'"dropout_noise_shape" maps axes or "*" to 1 (shared) or None (independent), not {shape!r}')
    shared = {dim: shape["*"] in (1, "x") if "*" in shape else not dim.is_static for dim in x.dims}
    for axes, size in shape.items():
        if axes != "*":
            shared.update(dict.fromkeys(scope.dims(x, axes), size in (1, "x")))
    return {dim for dim, is_shared in shared.items() if is_shared}
