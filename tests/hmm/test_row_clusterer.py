import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import skseq
from skseq import CRF, HMM, RowClusterer

RANDOM = np.random.default_rng(0)
STATES = (RANDOM.random(300) < 0.05).cumsum() % 2
ROWS = RANDOM.normal(size=(300, 2)) + 3 * STATES[:, None]
TABLE = pd.DataFrame(ROWS, columns=["b", "a"], index=RANDOM.permutation(300)).assign(
    unit=np.repeat(list("xyz"), 100), day=pd.date_range("2024", periods=100).tolist() * 3
)


def hmm():
    return HMM(2, n_init=1, random_state=0)


IN_ORDER = "a row's state depends on the rows around it"
NO_CLASSIFIER = "the check takes whatever has predict_proba for a classifier"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [RowClusterer(hmm().set_params(tol=0.01))],
    expected_failed_checks=lambda _: {
        "check_methods_sample_order_invariance": IN_ORDER,
        "check_methods_subset_invariance": IN_ORDER,
        "check_estimator_sparse_array": NO_CLASSIFIER,
        "check_estimator_sparse_matrix": NO_CLASSIFIER,
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_is_the_hmm_on_the_grouped_rows(tmp_path):
    order = np.random.default_rng(1).permutation(300)
    sequences = [rows[["b", "a"]] for _, rows in TABLE.groupby("unit")]
    expected, table = hmm().fit(sequences), TABLE.iloc[order]
    for X in (table, pl.DataFrame(table.to_dict("list"))):
        skseq.save(RowClusterer(hmm(), "unit", "day").fit(X), tmp_path / "model")
        model = skseq.load(tmp_path / "model")
        assert_array_equal(model.predict(X), np.hstack(expected.predict(sequences))[order])
        assert_allclose(model.predict_proba(X), np.vstack(expected.predict_proba(sequences))[order])
        assert_allclose(model.transform(X), np.vstack(expected.filter(sequences))[order])
        for name in ("score", "aic", "bic"):
            assert getattr(model, name)(X) == pytest.approx(getattr(expected, name)(sequences))


@pytest.mark.parametrize("X", [ROWS, TABLE[["b", "a"]]], ids=["array", "frame"])
@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_behind_a_scaler_and_before_a_classifier(X, output):
    model = make_pipeline(StandardScaler(), RowClusterer(hmm())).set_output(transform=output)
    assert (model.fit_predict(X) == STATES).mean() > 0.98
    if output != "default":
        assert list(model.transform(X).columns) == ["rowclusterer0", "rowclusterer1"]
    assert make_pipeline(model, LogisticRegression()).fit(X, STATES).score(X, STATES) > 0.95


def test_names_reach_the_hmm_through_a_transformer():
    scale = make_column_transformer(
        (StandardScaler(), ["a", "b"]), remainder="passthrough", verbose_feature_names_out=False
    )
    model = make_pipeline(scale, RowClusterer(hmm(), "unit", "day")).set_output(transform="pandas")
    assert model.fit(TABLE)[-1].hmm_.distribution_.number_keys_ == ["a", "b"]
    assert model.transform(TABLE).index.equals(TABLE.index)


def test_transform_never_looks_ahead():
    model = RowClusterer(hmm(), "unit", "day").fit(TABLE)
    is_early = (TABLE.day < "2024-02-10").to_numpy()
    changed = TABLE.assign(a=np.where(is_early, TABLE.a, 3 - TABLE.a))
    assert_array_equal(model.transform(changed)[is_early], model.transform(TABLE)[is_early])
    assert (model.predict_proba(changed)[is_early] != model.predict_proba(TABLE)[is_early]).any()


def test_searches_find_the_states():
    grid = {"hmm__n_components": [1, 2]}
    by_time = GridSearchCV(RowClusterer(hmm()), grid, cv=TimeSeriesSplit(2), error_score="raise")
    by_unit = GridSearchCV(RowClusterer(hmm(), "unit", "day"), grid, cv=GroupKFold(3))
    assert by_time.fit(ROWS).best_params_ == {"hmm__n_components": 2}
    assert by_unit.fit(TABLE, groups=TABLE.unit).best_params_ == {"hmm__n_components": 2}


def test_missing_values_categories_and_sparse_counts():
    is_gap = np.arange(300) % 5 == 0
    mixed = TABLE.assign(a=TABLE.a.mask(is_gap), b=np.where(is_gap, None, STATES.astype(str)))
    states = RowClusterer(hmm(), "unit", "day").fit_predict(mixed.assign(high=ROWS[:, 0] > 1.5))
    assert (states == STATES).mean() > 0.95
    counts = csr_array(np.random.default_rng(0).poisson(0.1 + 3 * np.eye(2)[STATES]))
    assert abs((RowClusterer(hmm()).fit_predict(counts) == STATES).mean() - 0.5) > 0.45


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (RowClusterer(CRF()), "use RowClassifier"),
        (RowClusterer(hmm(), "unit"), "column 'day'.*`time`"),
        (RowClusterer(hmm(), "unit", "unit"), "same column"),
        (RowClusterer(hmm(), "unit", "date"), "time='date' is not a column"),
        (RowClusterer(hmm(), "a", "day"), "use GaussianMixture"),
    ],
)
def test_mistakes(model, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(TABLE)
    assert not hasattr(model, "hmm_")
