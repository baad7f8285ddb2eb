"""The built-in layer classes, by family. Importing this package registers them."""

from dimflow.engine.netdict.layers import basic, convolution, dense, shapes

__all__ = ["basic", "convolution", "dense", "shapes"]
