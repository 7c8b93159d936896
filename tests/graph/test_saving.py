import io
import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import skseq
from skseq import BayesianNetwork, BayesianNetworkClassifier, MarkovNetwork
from skseq.graph import Factor, FactorGraph

HALVES = np.full((2, 2), 0.5)
ROOT = Factor(["a"], [0.5, 0.5])


def reloaded(model):
    skseq.save(model, file := io.BytesIO())
    return skseq.load(io.BytesIO(file.getvalue()))


def restore(model, **changes):
    clone(model).__skseq_setstate__(model.__skseq_getstate__() | changes)


def test_constant_and_impossible_factors_and_unusual_names_survive():
    states = {("x", 1): [(), 2.5], 7: ["only"], "alone": [False, True]}
    factors = [Factor([], 3.0), Factor([("x", 1), 7], [[0], [1e300]], states)]
    graph = reloaded(FactorGraph(factors, states, max_memory=5))
    assert graph.states == {name: tuple(names) for name, names in states.items()}
    assert graph.max_memory == 5
    assert graph.log_partition() == pytest.approx(np.log(6e300))
    assert reloaded(MarkovNetwork.from_factors([(["a"], [0, 0])])).log_partition() == -np.inf


def test_a_network_that_was_given_has_no_record_of_training():
    network = reloaded(BayesianNetwork.from_tables([ROOT]))
    assert not hasattr(network, "n_iter_")
    with pytest.raises(ValueError, match="has no state 2"):
        network.score_samples([{"a": 2}])


def test_a_classifier_with_constant_and_empty_columns_survives():
    X = [[1.0, np.nan, x] for x in np.linspace(-1, 1, 12) * 1e308]
    model = BayesianNetworkClassifier().fit(X, [0, 1, 1] * 4)
    assert_array_equal(reloaded(model).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        ([ROOT], "one table for each variable"),
        ([Factor(["a", "b"], HALVES), ROOT], "one table for each variable"),
        ([ROOT, Factor(["a", "b"], 3 * HALVES)], "sums to 3"),
        ([Factor(["b", "a"], HALVES), Factor(["a", "b"], HALVES)], "cycle"),
        ([ROOT, Factor(["b"], [0.2, 0.3, 0.5])], "has the states"),
        ([ROOT, HALVES], "a list of Factor"),
    ],
)
def test_a_state_that_is_no_bayesian_network_is_refused(factors, message):
    network = BayesianNetwork.from_tables([ROOT, Factor(["a", "b"], HALVES)])
    with pytest.raises(ValueError, match=message):
        restore(network, factors=factors)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"classes": np.array([0, 1, 2])}, "the network's last variable"),
        ({"network": BayesianNetwork()}, "fitted"),
        ({"bin_edges": {0: np.array([0.5])}}, "shape"),
        ({"bin_edges": {0: np.array([1.5, 0.5])}}, "sorted"),
        ({"bin_edges": {"class": np.array([0.5])}}, "keyed by"),
    ],
)
def test_a_classifier_whose_parts_disagree_is_refused(changes, message):
    X = list(itertools.product(range(3), range(2)))
    with pytest.raises(ValueError, match=message):
        restore(BayesianNetworkClassifier().fit(X, [0, 1] * 3), **changes)
