"""A start that is the stationary distribution of the transitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import softmax

from skseq import HMM
from skseq.emissions import Categorical

EMISSIONS = np.array([[0.8, 0.1, 0.1], [0.1, 0.7, 0.2], [0.1, 0.1, 0.8]])


def test_em_reaches_the_maximum_that_a_general_optimiser_finds():
    # Short sequences that start out of equilibrium, so that the start pulls on the transitions.
    truth = HMM.from_tables([0.8, 0.1, 0.1], np.eye(3) * 0.4 + 0.2, EMISSIONS)
    X = np.array(truth.sample(4, 200, random_state=0)[0])

    def loss(logits):
        transitions = softmax(logits.reshape(3, 3), axis=1)
        alpha = np.linalg.matrix_power(transitions, 4096)[0]
        for symbols in X.T:
            alpha = (alpha * EMISSIONS.T[symbols]) @ transitions
        return -np.log(alpha.sum(axis=1)).sum()

    family = Categorical(0, EMISSIONS)
    hmm = HMM(3, family, n_init=1, start="stationary", fixed=["emission"], transition_alpha=0)
    hmm.set_params(tol=1e-11, random_state=0).fit(X.tolist())
    log_likelihood = hmm.score_samples(X.tolist()).sum()
    assert log_likelihood == pytest.approx(-minimize(loss, np.zeros(9)).fun, abs=1e-4)
    assert_allclose(hmm.start_ @ hmm.transitions_, hmm.start_)
    assert np.diff(hmm.loss_curve_).max() < 1e-9
    assert hmm.aic(X.tolist()) == pytest.approx(2 * 6 - 2 * log_likelihood)


@pytest.mark.parametrize("options", [{}, {"em": "hard"}, {"emit_on": "transitions"}])
def test_the_start_stays_stationary_and_the_loss_falls(options):
    X = [list("aaaabbbbbbbbaabbbbb"), list("aabbbbbb"), list("bbbbbaaa")]
    hmm = HMM(start="stationary", n_init=2, tol=1e-3, random_state=0, **options).fit(X)
    assert_allclose(hmm.start_ @ hmm.transitions_, hmm.start_)
    assert np.diff(hmm.loss_curve_).max() < 1e-9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"end": True}, "cannot be used with end"),
        ({"allowed": "left-to-right"}, "reachable"),
        ({"transitions": np.eye(2)}, "reachable"),
        ({"start_alpha": 2}, "start_alpha has no effect"),
        ({"fixed": ["start"]}, "no values are given"),
        ({"start": "steady"}, "start must be None, 'stationary'"),
    ],
)
def test_what_has_no_meaning_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        HMM(**{"start": "stationary", **options}).fit([list("abab")])
