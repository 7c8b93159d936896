"""Where the kernel that reads dicts is used, and that plain Python gives the same corpus."""

import sys
import sysconfig
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_equal

from skseq import Corpus
from skseq._jit.cpython import can_read_objects
from skseq.corpus._walk import walk

needs_the_kernel = pytest.mark.skipif(
    bool(sysconfig.get_config_var("Py_GIL_DISABLED")), reason="free-threaded Python"
)

text = st.text("ab:é雪\0\n", max_size=3)
strings = text | text.map(np.str_)
values = st.one_of(
    strings,
    st.none(),
    st.booleans(),
    st.booleans().map(np.bool_),
    st.integers(-(2**70), 2**70),
    st.integers(-3, 3).map(np.int32),
    st.integers(-(2**63), 2**63 - 1).map(np.int64),
    st.floats(allow_infinity=False),
    st.floats(allow_infinity=False, width=32).map(np.float32),
    st.lists(strings, max_size=3),
)
nested = st.recursive(
    values, lambda inner: st.dictionaries(strings, inner, max_size=3), max_leaves=6
)
tokens = st.dictionaries(strings, nested, max_size=5) | st.lists(strings, max_size=3)


@pytest.fixture(autouse=True)
def _probe_the_interpreter_afresh():
    can_read_objects.cache_clear()
    yield
    can_read_objects.cache_clear()


@needs_the_kernel
def test_the_kernel_is_used_on_ordinary_cpython():
    assert walk([{"a": "b"}]) is not None


@pytest.mark.parametrize(
    "interpreter",
    [
        mock.patch.dict(sysconfig.get_config_vars(), Py_GIL_DISABLED=1),
        mock.patch.object(sys.implementation, "name", "pypy"),
        mock.patch.object(sys, "maxsize", 2**31 - 1),
        mock.patch("skseq._jit.cpython._TYPE_OFFSET", 0),
    ],
    ids=["free-threaded", "not CPython", "32-bit", "another object header"],
)
def test_python_reads_the_dicts_on_other_interpreters(interpreter):
    with interpreter:
        assert not can_read_objects()
    with mock.patch("skseq.corpus._walk.walk_tokens", side_effect=AssertionError("the kernel ran")):
        assert list(Corpus.from_dicts([[{"a": "b"}]])) == [[{"a": "b"}]]


@needs_the_kernel
@given(X=st.lists(st.lists(tokens, max_size=4), max_size=4), batch_size=st.sampled_from([2, 1024]))
def test_the_fallback_builds_an_identical_corpus(X, batch_size):
    assert all(walk(sequence) is not None for sequence in X)
    with mock.patch("skseq.corpus._encode.BATCH_TOKENS", batch_size):
        fast = Corpus.from_dicts(X)
        with mock.patch("skseq.corpus._walk.can_read_objects", return_value=False):
            slow = Corpus.from_dicts(X)
    assert list(fast.names) == list(slow.names)
    for name in ("ids", "values", "token_offsets", "offsets"):
        assert_equal(getattr(fast, name), getattr(slow, name))
        assert getattr(fast, name).dtype == getattr(slow, name).dtype


@pytest.mark.parametrize(
    ("key", "depth"), [("a", 6), ("a", 7), ("a", 8), ("é" * 127, 2), ("é" * 128, 2)]
)
def test_nesting_at_and_beyond_the_kernels_limits(key, depth):
    token = {"w": "x"}
    for _ in range(depth):
        token = {key: token}
    flat = {f"{key}:" * depth + "w": "x", "after": True}
    assert Corpus.from_dicts([[token | {"after": True}, ["name"]]])[0] == [flat, {"name": True}]
