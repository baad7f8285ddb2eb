import pytest

from dimflow.common.errors import ConfigError
from dimflow.engine.model import Model


def message(network, **config):
    with pytest.raises(ConfigError) as error:
        Model.from_config({"extern_data": {"data": {"dim": 4}}, "network": network, **config}).trace(with_losses=True)
    return str(error.value)


def test_an_unknown_class_gets_the_near_miss():
    assert (
        message({"output": {"class": "liner"}}) == 'layer "output": unknown layer class "liner"; did you mean "linear"?'
    )


def test_an_unknown_option_gets_the_near_miss():
    assert message({"output": {"class": "linear", "n_out": 2, "activaton": "relu"}}) == (
        'layer "output" (class "linear"): unknown option "activaton"; did you mean "activation"?'
    )


def test_an_unknown_layer_gets_the_near_miss():
    assert message({"encoder": {"class": "copy"}, "output": {"class": "copy", "from": "encodr"}}) == (
        'layer "output" (class "copy"): unknown layer "encodr"; did you mean "encoder"?'
    )


def test_a_cycle_is_named():
    network = {name: {"class": "copy", "from": source} for name, source in [("output", "a"), ("a", "b"), ("b", "a")]}
    assert message(network).endswith("in a cycle: a -> b -> a")


def test_mismatched_dims_say_where_each_came_from():
    lines = message(
        {
            "conv": {"class": "conv", "n_out": 4, "filter_size": (3,), "strides": 2, "padding": "same"},
            "output": {"class": "combine", "kind": "add", "from": ["conv", "data"]},
        }
    ).splitlines()
    assert lines[0].startswith(
        'layer "output" (class "combine"): its inputs differ in length, ceil(time/2) against time'
    )
    assert '"conv"  [batch, ceil(time/2), conv:out(4)]' in lines[1] and 'ceil(time/2) from layer "conv"' in lines[1]
    assert '"data"  [batch, time, feature(4)]' in lines[2]
