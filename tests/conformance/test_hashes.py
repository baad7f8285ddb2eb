"""Hashes and job ids as upstream Sisyphus computes them."""

import json
import sys
import types
from pathlib import Path

import pytest

from dimflow.workflow.bootstrap import load_embedded

SUITE = json.loads(Path(__file__).with_name("sisyphus-hashes.json").read_text())


@pytest.fixture(scope="module")
def namespace():
    load_embedded()
    module = sys.modules[SUITE["module"]] = types.ModuleType(SUITE["module"])
    exec(SUITE["prelude"], vars(module))
    yield vars(module)
    del sys.modules[SUITE["module"]]


@pytest.mark.parametrize("vector", SUITE["vectors"], ids=lambda vector: vector["expr"][:60])
def test_vector(vector, namespace):
    from sisyphus.hash import short_hash, sis_hash_helper

    value = eval(vector["expr"], namespace)
    if "error" in vector:
        with pytest.raises(Exception, match="hash"):
            short_hash(value)
        return
    if "encoding" in vector:
        assert sis_hash_helper(value).decode("latin-1") == vector["encoding"]
    assert short_hash(value) == vector["short_hash"]
    if "job_id" in vector:
        assert value.job_id() == vector["job_id"]


class Slotted:
    __slots__ = ("__weakref__", "size")


@pytest.mark.parametrize(
    ("value", "state"),
    [("a".__add__, {"__self__": "a", "__name__": "__add__"}), (Slotted(), {"__weakref__": None})],
    ids=["method-wrapper", "slots"],
)
def test_states_that_no_vector_covers(value, state, namespace):
    from sisyphus.hash import get_object_state

    assert get_object_state(value) == state
