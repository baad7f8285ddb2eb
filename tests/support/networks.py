"""Running network dicts on tensors as they are, so that tests choose the padding and the order of the axes."""

import numpy as np
import tensorflow as tf

from dimflow.engine import batch_dim, ops
from dimflow.engine.extern_data import ExternData
from dimflow.engine.netdict.builder import DictNetwork
from dimflow.engine.scope import Scope, _name_hash


def layer(kind, source="data", /, **options):
    return {"class": kind, "from": source, **options}


def linear(size, source="data", **options):
    return layer("linear", source, n_out=size, **options)


class Runner:
    """Parameters are random, none is 0, and they follow from their names."""

    def __init__(self, network, inputs, **config):
        specs = {key: {"dim_tags": [batch_dim, *x.inner_dims], "sparse_dim": x.sparse_dim} for key, x in inputs.items()}
        self.extern_data = ExternData(specs)
        self.network = DictNetwork(network, self.extern_data, config) if isinstance(network, dict) else network
        self.parameters, self.updates = {}, {}

    def lookup(self, spec):
        if spec.name not in self.parameters:
            values = np.random.default_rng(_name_hash(spec.name)).normal(0, 0.5, spec.shape)
            with tf.init_scope():
                self.parameters[spec.name] = tf.Variable(
                    np.float32(abs(values) + 0.5 if "variance" in spec.name else values)
                )
        return tf.convert_to_tensor(self.parameters[spec.name])

    def scope(self, *, training=False, search=False):
        seed = tf.constant([1, 2], tf.int64)
        return Scope(self.lookup, self.updates.__setitem__, self.extern_data.classes, training, search, seed)

    def __call__(self, inputs, *, with_losses=False, **modes):
        return self.network(self.scope(**modes), inputs, with_losses=with_losses)

    def with_gradients(self, inputs, **options):
        """The output, and gradients of the losses plus a sum over its real values, by "data" and by parameters."""
        with tf.GradientTape() as tape:
            tape.watch(data := inputs["data"].raw)
            result = self(inputs, **options)
            x = ops.broadcast(result.output, [inputs["data"].axis(batch_dim)])
            x = x.cast(tf.float32).map(tf.sin)
            total = ops.reduce(x, "sum", x.dims).raw + result.objective
        found = tape.gradient(total, {"data": data, **self.parameters}, unconnected_gradients="zero")
        return result.output, tf.nest.map_structure(tf.convert_to_tensor, found)


def real_values(x, count):
    """For each of `count` sequences, all values that are no padding, in one row."""
    x = ops.broadcast(x, [ops.Axis(batch_dim, count)])
    real = ops.full(x.axes(), True, tf.bool).with_padding(False)
    order = [batch_dim, *sorted(x.other_dims(batch_dim, *x.inner_dims), key=str), *x.inner_dims]
    return [row[mask] for row, mask in zip(x.arranged(order).numpy(), real.arranged(order).numpy(), strict=True)]


def assert_gradients(actual, expected, tolerance=2e-4):
    assert actual.keys() == expected.keys()
    for name, gradient in expected.items():
        np.testing.assert_allclose(actual[name], gradient, tolerance, tolerance, equal_nan=False, err_msg=name)
