"""The dim-tagged TensorFlow engine. This module, like all that a config needs, loads without TensorFlow."""

from dimflow.engine.dims import Dim, FeatureDim, SpatialDim, batch_dim, single_step_dim

__all__ = ["Dim", "FeatureDim", "SpatialDim", "batch_dim", "single_step_dim"]
