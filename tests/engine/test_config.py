import subprocess
import sys
import textwrap
import types

import numpy as np
import pytest
import tensorflow as tf

from dimflow.common.errors import ConfigError, InputError
from dimflow.engine import FeatureDim, SpatialDim, batch_dim
from dimflow.engine.config import load_config, tf_helpers
from dimflow.engine.config.tf_views import drawing_from


@pytest.fixture
def load(tmp_path):
    def load(source, **overrides):
        (tmp_path / "my.config").write_text(textwrap.dedent(source))
        return load_config(tmp_path / "my.config", overrides)

    return load


def test_returnns_dims_are_ours(load):
    config = load("""
        from returnn.tensor import Dim, batch_dim
        from returnn.tf.util.data import FeatureDim
        from TFUtil import DimensionTag
        time = DimensionTag(kind=DimensionTag.Types.Spatial, description="time")
        dims = [batch_dim, time, FeatureDim("mel", dimension=40), Dim(3, name="three")]
        assert isinstance(time, Dim)
    """)
    assert config["dims"] == [batch_dim, SpatialDim("time"), FeatureDim("mel", 40), FeatureDim("three", 3)]


def test_the_config_object_reads_keys_and_overrides(load):
    source = """
        task = config.value("task", "train")
        beam = config.int("beam_size", 0) if config.has("beam_size") else 12
        num_epochs = 3
    """
    assert load(source) == {"task": "train", "beam": 12, "num_epochs": 3}
    assert load(source, beam_size="4", num_epochs=1) == {"task": "train", "beam_size": "4", "beam": 4, "num_epochs": 1}


def test_functions_import_later_and_an_installed_returnn_stays_itself(load, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "returnn", installed := types.ModuleType("returnn"))
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_dims.py").write_text("from returnn.tensor import batch_dim\n")
    config = load("""
        from my_dims import batch_dim
        def late():
            import returnn.tf.util.basic
            from returnn.config import get_global_config
            return returnn.tf.util.basic.where_bc, get_global_config().typed_value("size")
        size = 5
    """)
    assert config["batch_dim"] is batch_dim
    assert config["late"]() == (tf_helpers.where_bc, 5)
    assert sys.modules["returnn"] is installed
    assert not {"returnn.tensor", "TFUtil"} & set(sys.modules)


def test_a_config_with_dims_loads_without_tensorflow(tmp_path):
    (tmp_path / "my.config").write_text("from TFUtil import DimensionTag\nfrom Pretrain import WrapEpochValue\n")
    script = "from dimflow.engine.config import *; load_config('my.config'); assert 'tensorflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", f"import sys; {script}"], cwd=tmp_path, check=True)


def test_code_for_tensorflow_1_runs_and_draws_repeatably(load):
    config = load("""
        def mask(x):
            import tensorflow as tf
            from TFUtil import where_bc
            rows = tf.where(tf.constant([True, False]), x, 2 * x)  # Version 1 selects rows.
            return rows, where_bc(tf.random_uniform(shape=(50,), maxval=9, dtype=tf.int32) > 4, 0.0, 1.0)
    """)

    def run(seed):
        with drawing_from(lambda: tf.constant([seed, 0])):
            return [each.numpy().tolist() for each in config["mask"](tf.ones([2, 2]))]

    assert run(1)[0] == [[1, 1], [2, 2]]
    assert run(1) == run(1) != run(2)


def test_the_helpers_do_what_returnns_do():
    x = tf.constant([[1.0, 2.0], [3.0, 4.0]])
    assert tf.gather_nd(x, tf_helpers.nd_indices(tf.constant([1, 0]))).numpy().tolist() == [2, 3]
    assert tf.gather_nd(x, tf_helpers.nd_indices(tf.constant([1, 0]), 1, True)).numpy().tolist() == [3, 2]
    assert tf_helpers.tile_transposed(x, 1, 2)[0].numpy().tolist() == [1, 1, 2, 2]
    assert tf_helpers.expand_dims_unbroadcast(tf_helpers.check_input_dim(x, 0, 2), 1, 3).shape == (2, 3, 2)
    np.testing.assert_allclose(tf_helpers.safe_log(tf.constant([0.0, 1.0])), [np.log(1e-20), 0], rtol=1e-6)
    np.testing.assert_allclose(tf_helpers.safe_exp(tf.constant([0.0, 99.0])), [1, 1e20], rtol=1e-5)
    assert np.unique(tf_helpers.dropout(tf.ones([99, 2]), 0.5, [None, 1]), axis=0).tolist() == [[0, 0], [2, 2]]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("a = 1\nb = (", r"my\.config:2: not valid Python"),
        ("def f():\n    return missing\nf()", r"my\.config:2: NameError: name 'missing'"),
        ("\nfrom TFUtil import OpCodeCompiler", r"my\.config:2: .*no stand-in for OpCodeCompiler"),
        ("import returnn.torch", r"my\.config:1: .*no stand-in for RETURNN's module returnn\.torch"),
    ],
)
def test_an_error_names_its_line(load, source, message):
    with pytest.raises(ConfigError, match=message):
        load(source)


def test_a_missing_config_is_named(tmp_path):
    with pytest.raises(InputError, match=r"none\.py: cannot be read: No such file"):
        load_config(tmp_path / "none.py")
