import pickle
import re

import numpy as np
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV, cross_validate

from skseq import CRF, metrics
from tests import naive

NAMES = [name for name in metrics.__all__ if re.search("(span|token|sequence).*_scorer", name)]
SCORERS = {name: getattr(metrics, name) for name in NAMES}
X, Y = naive.tagged([3, 5, 2] * 10, ("O", "B-X", "B-Y"))
Y[0][0] = "B-RARE"
WEIGHTS = np.arange(30) % 4 + 0.5


def metric_behind(name, model, X, y, weights):
    if name == "neg_token_log_loss_scorer":
        proba = model.predict_proba(X)
        return -metrics.token_log_loss(y, proba, labels=model.classes_, sample_weight=weights)
    return getattr(metrics, name[:-1])(y, model.predict(X), sample_weight=weights)


def test_every_score_has_a_scorer():
    assert {f"{name}r" for name in metrics.__all__ if name.endswith("_score")} < {*metrics.__all__}


@pytest.mark.parametrize("routing", [False, True])
def test_scorers_give_their_metrics_and_get_routed_weights(routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        model = CRF().set_fit_request(sample_weight=True) if routing else CRF()
        options = {"params": {"sample_weight": WEIGHTS}, "return_estimator": True}
        found = cross_validate(
            model, X, Y, cv=3, scoring=pickle.loads(pickle.dumps(SCORERS)), **options
        )
    fold = found["estimator"][0], X[:10], Y[:10], WEIGHTS[:10] if routing else None
    for name in NAMES:
        assert found[f"test_{name}"][0] == pytest.approx(metric_behind(name, *fold))


def test_a_weighted_search_with_several_scorers():
    search = GridSearchCV(CRF(), {"c2": [1e3, 0.1]}, scoring=SCORERS, refit=NAMES[0], cv=3)
    assert search.fit(X, Y, sample_weight=WEIGHTS).best_params_ == {"c2": 0.1}
