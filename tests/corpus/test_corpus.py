import gc
import pickle
import sys
import weakref
from collections import OrderedDict
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_equal
from scipy.sparse import csr_array

from skseq import Corpus
from skseq.corpus._walk import walk
from tests import naive

text = st.text("ab:é雪\0\n", max_size=3)
numbers = st.integers(-3, 3) | st.floats(-1e30, 1e30)
flat_tokens = st.dictionaries(text, text | numbers | st.booleans() | st.lists(text, min_size=1))
few = st.sampled_from(["a", "b", "a:a", "a:b"])
small_values = few | st.integers(0, 2) | st.booleans() | st.none() | st.sets(few)
clashing_tokens = st.lists(few) | st.dictionaries(
    few, small_values | st.dictionaries(few, small_values)
)


def corpora(tokens):
    return st.lists(st.lists(tokens, max_size=4), max_size=5)


def read_back(token):
    return Corpus.from_dicts([[token]])[0][0]


@given(corpora(flat_tokens))
def test_flat_dicts_come_back_unchanged(X):
    corpus = Corpus.from_dicts(X)
    assert list(corpus) == X
    assert [corpus[i] for i in range(-len(X), len(X))] == X + X
    assert list(pickle.loads(pickle.dumps(corpus))) == X
    assert corpus.shape == (len(X),)


@given(st.lists(flat_tokens))
def test_the_kernel_and_python_read_alike(tokens):
    slow = [MappingProxyType(token) for token in tokens]
    assert walk(tokens) is not None
    assert walk(slow) is None or not tokens
    a, b = Corpus.from_dicts([tokens]), Corpus.from_dicts([slow])
    assert list(a.names) == list(b.names)
    assert_equal((a.ids, a.values, a.token_offsets), (b.ids, b.values, b.token_offsets))


@given(clashing_tokens)
def test_clashing_names_add_up(token):
    assert +naive.features(read_back(token)) == +naive.features(token)


@pytest.mark.parametrize(
    ("token", "expected"),
    [
        ({"p": {"q": "r", "s": 2, "t": {"u": True}}}, {"p:q": "r", "p:s": 2.0, "p:t:u": True}),
        (
            {"p": {"b", "a"}, "q": ("c",), "r": frozenset("d")},
            {"p": ["a", "b"], "q": ["c"], "r": ["d"]},
        ),
        ({"none": None, "empty": [], "zero": 0, "no": False}, {"zero": 0.0, "no": False}),
        (
            {"a": np.float32(0.5), "b": np.bool_(0), "c": np.str_("x")},
            {"a": 0.5, "b": False, "c": "x"},
        ),
        ({"a": np.uint8(3), "b": Decimal("1.5"), "c": np.array(2)}, {"a": 3.0, "b": 1.5, "c": 2.0}),
        ({"a": np.array(["x", "y"])}, {"a": ["x", "y"]}),
        ({"a": 1, "b": True, "c": -1}, {"a": 1.0, "b": True, "c": -1.0}),
        ({"\ud800": "\udfff"}, {"\ud800": "\udfff"}),
        (OrderedDict(a="x"), {"a": "x"}),
        (("a", "b:2"), {"a": True, "b:2": True}),
        ({"a": "x" * 100_000}, {"a": "x" * 100_000}),
        ({str(i): 2 for i in range(999)}, {str(i): 2.0 for i in range(999)}),
    ],
)
def test_each_kind_of_value_keeps_its_key_and_kind(token, expected):
    assert repr(read_back(token)) == repr(expected)


def test_nan_and_float64_are_kept():
    assert_equal(read_back({"a": np.nan, "b": 1 + 1e-15}), {"a": np.nan, "b": 1 + 1e-15})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_vectors_are_stored_densely_in_their_own_precision(dtype):
    rows = np.arange(6, dtype=dtype).reshape(3, 2)
    corpus = Corpus.from_dicts([[rows[0]], rows[1:], [{"w": "a"}, {"v": rows[2]}]])
    assert len(corpus.ids) == 1
    assert {vectors.rows.dtype for vectors in corpus.vectors.values()} == {np.dtype(dtype)}
    expected = [[{"x": rows[0]}], [{"x": rows[1]}, {"x": rows[2]}], [{"w": "a"}, {"v": rows[2]}]]
    assert_equal(list(corpus), expected)
    assert_equal(list(corpus[[2, 1, 2]]), [expected[2], expected[1], expected[2]])


@pytest.mark.parametrize("index", [slice(1, None, 2), [4, 0, 0], np.arange(700) % 3 == 0, []])
def test_slices_of_a_corpus_that_spans_many_batches(index):
    X, _ = naive.tagged([3, 0, 7, 1, 5] * 139 + [3000, 2, 2, 2, 2])
    X[:300] = [[{"word": token["word"]} for token in sequence] for sequence in X[:300]]
    corpus, expected = Corpus.from_dicts(iter(X)), [X[i] for i in np.arange(700)[index]]
    assert list(corpus[index]) == list(corpus[index, ...]) == expected


def test_a_generator_may_reuse_its_buffers():
    def sequences():
        rows, token = np.empty((1, 1)), {}
        for i in range(2):
            rows[:] = token["n"] = i
            yield from (rows, [token])

    expected = [[{key: i}] for i in range(2) for key in "xn"]
    assert list(Corpus.from_dicts(sequences())) == expected


def test_bad_indices():
    corpus = Corpus.from_dicts(naive.TOY_X)
    for index in (2, -3, [2], [[0]], "a", (0, 1)):
        with pytest.raises(IndexError):
            corpus[index]


@pytest.mark.parametrize(
    "container",
    [tuple, iter, pl.Series, lambda X: pd.Series(X, index=[7, 3]), lambda X: np.array(X, object)],
)
def test_any_container_of_sequences(container):
    assert list(Corpus.from_dicts(container(naive.TOY_X))) == naive.TOY_X


def test_a_generators_tokens_are_let_go_and_no_reference_leaks():
    class Token(dict):
        pass

    references = []

    def sequences():
        for _ in range(50):
            tokens = [Token(a="b") for _ in range(100)]
            references.append(weakref.ref(tokens[0]))
            yield tokens
        gc.collect()
        assert sum(reference() is not None for reference in references) < 15

    assert Corpus.from_dicts(sequences()).n_tokens == 5000
    token = {"key": "".join(["va", "lue"])}
    before = sys.getrefcount(token), sys.getrefcount(token["key"])
    Corpus.from_dicts([[token] * 100])
    assert (sys.getrefcount(token), sys.getrefcount(token["key"])) == before


@pytest.mark.parametrize("n_before", [0, 3000])
@pytest.mark.parametrize(
    ("token", "message"),
    [
        ({"k": np.inf}, ", key 'k'.*finite"),
        ({"k": 10**400}, ", key 'k'.*finite"),
        ({"k": {"j": -np.inf}}, ", key 'k:j'.*finite"),
        ({"k": [1, np.inf]}, ", key 'k'.*finite"),
        ({"k": ["a", 1]}, ", key 'k'.*expected"),
        ({"k": {1, 2}}, ", key 'k'.*expected"),
        ({"k": np.zeros((2, 2))}, ", key 'k'.*1-D"),
        ({"k": 1j}, ", key 'k'.*complex"),
        ({"k": b"a"}, ", key 'k'.*bytes"),
        ({"k": np.datetime64("2020")}, ", key 'k'.*datetime"),
        ({"v": [1, 2, 3]}, ", key 'v'.*2 values, as at sequence 0, token 0, got 3"),
        ({1: "a"}, ": feature keys must be strings"),
        ("word", ".*TokenFeatures"),
        (3.5, ".*a list of sequences"),
        (None, ".*a list of sequences"),
        ([{"a": 1}], ".*a list of sequences"),
    ],
)
def test_bad_tokens_are_located(token, message, n_before):
    X = [[{"v": [1, 2]}] + [{"a": "b"}] * n_before, [], [{}, token]]
    with pytest.raises((TypeError, ValueError), match=f"X, sequence 2, token 1{message}"):
        Corpus.from_dicts(X)


@pytest.mark.parametrize(
    "X",
    [
        None,
        "text",
        ["a sentence"],
        [{"w": "red"}],
        {"a": [[]]},
        [None],
        [{"a"}],
        pd.DataFrame({"w": ["a"]}),
        pl.DataFrame({"w": ["a"]}),
        np.zeros((3, 2)),
        csr_array((2, 2)),
    ],
)
def test_wrong_nesting_shows_the_right_one(X):
    with pytest.raises(TypeError, match="list of sequences"):
        Corpus.from_dicts(X)


def test_infinity_in_an_array_and_endless_nesting_are_located():
    with pytest.raises(ValueError, match="sequence 1, token 2"):
        Corpus.from_dicts([np.zeros((1, 1)), np.array([[0], [0], [np.inf]])])
    token = {}
    token["self"] = token
    with pytest.raises(ValueError, match=r"token 0.*nested"):
        Corpus.from_dicts([[token]])
