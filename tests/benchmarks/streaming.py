"""Time one update of a stream with 4 states, beside hmmlearn refiltering the last 100 tokens."""

import numpy as np
from common import race, row, table
from hmmlearn import hmm as peers

from skseq import HMM
from skseq.emissions import Categorical, Gaussian, Poisson

N_STATES, WINDOW, N_UPDATES = 4, 100, 2000
START = np.full(N_STATES, 1 / N_STATES)
TRANSITIONS = 0.9 * np.eye(N_STATES) + 0.1 / N_STATES


def peer_model(kind, options, **attributes):
    peer = kind(N_STATES, implementation="scaling", **options)
    for name, value in {"startprob_": START, "transmat_": TRANSITIONS, **attributes}.items():
        setattr(peer, name, value)
    return peer


def gaussian(covariance_type, n_values, random):
    means = random.normal(size=(N_STATES, n_values))
    covariance = np.ones(n_values) if covariance_type == "diag" else np.eye(n_values) + 0.3
    covariances = np.array([covariance] * N_STATES)
    options = {"covariance_type": covariance_type}
    peer = peer_model(peers.GaussianHMM, options, means_=means, covars_=covariances)
    return Gaussian(covariance_type, means=means, covariances=covariances), peer


def cases():
    random = np.random.default_rng(0)
    yield "a number", *gaussian("diag", 1, random)
    yield "a vector of 5, diagonal", *gaussian("diag", 5, random)
    yield "a vector of 5, full", *gaussian("full", 5, random)
    rates = np.array([[1.0], [4.0], [9.0], [16.0]])
    yield "a count", Poisson(rates), peer_model(peers.PoissonHMM, {}, lambdas_=rates)
    emitted = random.dirichlet([1] * 20, N_STATES)
    peer = peer_model(peers.CategoricalHMM, {}, emissionprob_=emitted)
    yield "a symbol of 20", Categorical(probabilities=emitted), peer


def measure(family, peer):
    """Give the microseconds for each new token: ours, and the peer's."""
    hmm = HMM.from_tables(START, TRANSITIONS, family)
    (series,), _ = hmm.sample(WINDOW + N_UPDATES, random_state=0)
    rows = np.reshape(series, (len(series), -1))
    tokens = rows[:, 0].tolist() if rows.shape[1] == 1 else list(rows)
    stream = hmm.stream()
    filtered = [stream.update(token) for token in tokens[:WINDOW]]
    np.testing.assert_allclose(filtered[-1], peer.predict_proba(rows[:WINDOW])[-1], atol=1e-9)

    def ours():
        for token in tokens[WINDOW:]:
            stream.update(token)

    def theirs():
        for t in range(1, N_UPDATES + 1):
            peer.predict_proba(rows[t : t + WINDOW])[-1]

    return [1e6 * seconds / N_UPDATES for seconds in race(ours, theirs)]


if __name__ == "__main__":
    table("observation", "`update`, µs", f"hmmlearn on a window of {WINDOW}, µs", "ratio")
    for name, family, peer in cases():
        ours, theirs = measure(family, peer)
        row(name, f"{ours:.1f}", f"{theirs:.0f}", f"{theirs / ours:.0f}x")
