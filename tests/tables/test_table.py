"""Every container of one table gives the same model."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skseq import CRF, SVM, BayesianNetwork, LinearRegression, NaiveBayes, RowClassifier
from skseq._validation import check_sample_weight
from skseq.tables import Table, _table

COLUMNS = {
    "id": [0, 0, 0, 1, 1, 1],
    "size": [0.5, 1.5, 2.0, 0.25, 3.0, 1.0],
    "colour": ["red", "blue", None, "red", "blue", "red"],
}
Y = [0, 1, 1, 0, 1, 0]


def as_rows(columns):
    return [list(row) for row in zip(*columns.values(), strict=True)]


def as_dicts(columns):
    return [dict(zip(columns, row, strict=True)) for row in as_rows(columns)]


CONTAINERS = [dict, pd.DataFrame, pl.DataFrame, as_rows, as_dicts]


@pytest.mark.parametrize("container", CONTAINERS)
@given(st.lists(st.tuples(st.none() | st.integers(-9, 9), st.sampled_from([None, "a", "b"]))))
def test_columns_give_their_cells_back(container, rows):
    numbers, words = map(list, zip((1, "a"), *rows, strict=True))
    table = Table(container({"n": numbers, "w": words}))
    assert (table.n_rows, table.n_columns) == (len(numbers), 2)
    assert list(table.find_categories()) == [1]
    assert_array_equal(table.columns[0].to_numbers(allow_nan=True), np.array(numbers, float))
    for column, cells in zip(table.columns, (numbers, words), strict=True):
        for values, codes in (column.symbols, column.to_categories()):
            assert [None if code < 0 else values[code] for code in codes] == cells


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (LinearRegression(), "predict"),
        (SVM(), "decision_function"),
        (NaiveBayes(), "predict_proba"),
        (RowClassifier(CRF(), sequence="id"), "predict_proba"),
    ],
)
def test_a_dict_of_columns_reads_like_a_frame(model, method):
    frame = pd.DataFrame(COLUMNS)
    expected = getattr(model.fit(frame, Y), method)(frame)
    assert_allclose(getattr(model, method)(COLUMNS), expected)
    model.fit(COLUMNS, Y)
    assert model.feature_names_in_.tolist() == list(COLUMNS)
    assert_allclose(getattr(model, method)(frame), expected)
    with pytest.raises(ValueError, match="feature names should match"):
        getattr(model, method)(dict(reversed(COLUMNS.items())))


def test_a_network_fills_a_dict_of_columns():
    columns = {"rain": ["y", "y", "n", "n"], "wet": [1, 1, 0, 0]}
    network = BayesianNetwork([("rain", "wet")]).fit(columns)
    assert network.predict({"wet": [0, 1]}) == {"wet": [0, 1], "rain": ["n", "y"]}


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ({"a": 1.0}, TypeError, "if it is one row, wrap it in a list"),
        ({"a": "xy"}, TypeError, "column 'a': expected a list"),
        ({"a": [1, 2], "b": [1]}, ValueError, "columns of one length"),
        ({}, ValueError, "at least one row"),
        ({"a": np.ma.array([1.0, 2.0], mask=[0, 1])}, ValueError, "row 1, column 'a'"),
    ],
)
def test_bad_dicts_of_columns(X, error, message):
    with pytest.raises(error, match=message):
        LinearRegression().fit(X, [0, 1])


def test_rows_with_categories_are_converted_once(monkeypatch):
    calls, check_array = [], _table.check_array

    def counting(*args, **kwargs):
        calls.append(args)
        return check_array(*args, **kwargs)

    monkeypatch.setattr(_table, "check_array", counting)
    model = LinearRegression().fit(as_rows(COLUMNS), Y)
    assert len(calls) == 1
    model.predict(as_rows(COLUMNS))
    assert len(calls) == 2


def test_plain_numbers_are_not_copied():
    X, weights = np.ones((3, 2)), np.array([1.0, 0.0, 2.0])
    assert np.shares_memory(Table(X).to_matrix(), X)
    checked = check_sample_weight(weights, 3)
    assert np.shares_memory(checked, weights)
    assert not checked.flags.writeable
    assert weights.flags.writeable
