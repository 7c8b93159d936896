"""The comparison that the other tests here rely on does notice a change."""

import math

import pytest

from skseq import CRF
from tests.releases.answers import Refusal, all_answers, differences
from tests.releases.data import DICTS


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ({"a": [[1.0, 2.0 + 1e-8]]}, {"a": [[1.0, 2.0]]}),
        ({"a": math.nan}, {"a": 1.0}),
        ({"a": 1.0}, {"a": math.nan}),
        ({"a": -1e300}, {"a": -math.inf}),
        ({"a": 1}, {"a": True}),
        ({"a": [1, 2]}, {"a": [1]}),
        ({"a": {"x": 1, "y": 1}}, {"a": {"x": 1}}),
        ({"a": Refusal(ValueError())}, {"a": 1}),
        ({"a": Refusal(TypeError())}, {"a": "raises ValueError"}),
        ({}, {"a": 1}),
        ({"refit": "done"}, {"refit": "done", "refit > a": 1}),
    ],
)
def test_a_difference_is_reported(found, expected):
    assert len(differences(found, expected)) == 1


def test_lost_training_state_is_noticed():
    def fitted():
        return CRF(solver="sgd", max_iter=3, random_state=0).fit(*DICTS.train)

    def unfitted():
        return CRF(solver="sgd", max_iter=3, random_state=0)

    lines = differences(all_answers(unfitted, DICTS), all_answers(fitted, DICTS))
    for way in ("partial_fit", "warm_start"):
        assert any(line.startswith(f"{way} > predict_proba") for line in lines)
