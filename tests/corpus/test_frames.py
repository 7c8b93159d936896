"""A DataFrame, or a string, as one sequence of a list."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skseq import CRF, HMM, HMMClassifier, HMMTagger
from skseq.corpus import Corpus

pd = pytest.importorskip("pandas")

COLUMNS = {"speed": [0.5, 2.0, 1.0], "road": ["dry", None, "wet"], "lit": [True, False, True]}
DICTS = [
    {"speed": 0.5, "road": "dry", "lit": True},
    {"speed": 2.0, "lit": False},
    {"speed": 1.0, "road": "wet", "lit": True},
]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_rows_are_read_as_dicts_beside_other_sequences(library):
    frame = pytest.importorskip(library).DataFrame(COLUMNS)
    assert list(Corpus.from_dicts([frame])) == [DICTS]
    X = [[{"a": "b"}], frame, frame[:0], np.ones((1, 1)), frame[1:], [{"c": 2.0}]]
    expected = [[{"a": "b"}], DICTS, [], [{"x": 1.0}], DICTS[1:], [{"c": 2.0}]]
    assert list(Corpus.from_dicts(X)) == expected


def test_models_match_columns_by_name():
    frame, y = pd.DataFrame(COLUMNS), [["a", "b", "a"]]
    for model in CRF(), HMMTagger(), HMM(2, random_state=0):
        expected = model.fit([DICTS], y).predict_proba([DICTS])[0]
        assert_allclose(model.fit([frame], y).predict_proba([frame.iloc[:, ::-1]])[0], expected)


def test_numbered_columns_are_an_array():
    rows = np.random.default_rng(0).normal(size=(30, 2))
    hmm = HMM(2, random_state=0).fit([rows])
    assert hmm.score([pd.DataFrame(rows)]) == hmm.score([rows])


@pytest.mark.parametrize(
    ("column", "message"),
    [([1.0, np.inf], "sequence 1, row 1, column 'a'"), (pd.date_range("2020", periods=2), "dates")],
)
def test_errors_name_the_column(column, message):
    with pytest.raises((TypeError, ValueError), match=message):
        HMM(2).fit([pd.DataFrame({"a": [1.0]}), pd.DataFrame({"a": column})])


def test_a_string_is_a_sequence_of_characters():
    X = ["ACGTAAC", "", "GGT"]
    lists = list(map(list, X))
    assert HMM(2, random_state=0).fit(X).score(X) == HMM(2, random_state=0).fit(lists).score(lists)
    classifier = HMMClassifier(HMM(1)).fit(["AAAC", "GGGT"], ["a", "g"])
    assert classifier.predict(["GGT", "AA"]).tolist() == ["g", "a"]


def test_a_model_of_words_refuses_a_string():
    with pytest.raises(TypeError, match="wrap a single sequence"):
        HMM(1).fit([["the", "dog"]]).predict(["the", "dog"])
