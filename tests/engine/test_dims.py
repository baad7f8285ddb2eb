import math
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dimflow.common.errors import ConfigError
from dimflow.engine import Dim, FeatureDim, SpatialDim
from dimflow.engine.dims import apply_operator

TIME = SpatialDim("time")
STEPS = st.lists(st.tuples(st.sampled_from(["+", "-", "*", "//", "ceil_div"]), st.integers(1, 5)), max_size=6)


def on_dim(dim, steps):
    for name, number in steps:
        dim = dim // number if name == "//" else apply_operator(name, dim, number)
    return dim


def on_int(size, steps):
    for name, n in steps:
        size = {"+": size + n, "-": max(size - n, 0), "*": size * n, "//": size // n, "ceil_div": math.ceil(size / n)}[
            name
        ]
    return size


def evaluate(dim, length):
    if not isinstance(dim, Dim):
        return dim
    return apply_operator(dim.operator, *(evaluate(part, length) for part in dim.operands)) if dim.operator else length


@given(STEPS, st.integers(0, 40))
def test_static_sizes_follow_by_arithmetic(steps, size):
    assert on_dim(Dim("static", size), steps).size == on_int(size, steps)


@given(STEPS, st.integers(0, 40))
def test_simplifying_never_changes_a_length(steps, length):
    assert evaluate(on_dim(TIME, steps), length) == on_int(length, steps)


@given(STEPS)
def test_dims_built_alike_are_equal(steps):
    dim = on_dim(TIME, steps)
    assert len({dim, on_dim(SpatialDim("time"), steps), pickle.loads(pickle.dumps(dim))}) == 1
    assert dim != on_dim(SpatialDim("other"), steps)


def test_lengths_stop_at_zero():
    assert (TIME + 2) - 2 == TIME
    assert (TIME - 2) + 2 != TIME


def test_names_show_the_expression():
    assert repr(TIME.ceil_div(2).ceil_div(2)) == "ceil(time/4)"
    assert repr(SpatialDim("bands", 10) * FeatureDim("channels", 32)) == "(bands*channels)(320)"


@pytest.mark.parametrize("size", [-1, 2.5, "3"])
def test_a_bad_size_is_refused(size):
    with pytest.raises(ConfigError, match='the size of dim "x"'):
        Dim("x", size)
