"""A worker loads no config, so a job can only have a layer that its network names by the function itself."""

import numpy as np
import pytest
import tensorflow as tf

from dimflow.common.errors import ConfigError
from dimflow.engine import FeatureDim, batch_dim, ops
from dimflow.engine.netdict.registry import layer
from support.networks import Runner

INPUTS = {"data": ops.Tensor(tf.constant([[1.0, 2.0]]), (batch_dim, FeatureDim("features", 2)))}


def blend(scope, source, *, other: ops.Tensor, share: float = 0.5):
    return source * share + other * (1 - share)


@layer("doubled", broadcasts=True)
def double(scope, source):
    return source * 2


def test_a_function_can_stand_as_the_class():
    network = {
        "twice": {"class": double, "from": "data"},
        "output": {"class": blend, "from": "data", "other": "twice", "share": 0.25},
    }
    result = Runner(network, INPUTS)(INPUTS)
    np.testing.assert_allclose(result.output.raw, [[1.75, 3.5]])
    assert [kind for kind, _ in result.summary.values()] == ["doubled", "blend"]


def test_its_options_are_checked():
    with pytest.raises(ConfigError, match=r'class "blend".*unknown option "shares"'):
        Runner({"output": {"class": blend, "from": "data", "other": "data", "shares": 1}}, INPUTS)(INPUTS)
