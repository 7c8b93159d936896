"""Time HMMs on one long sequence, and with many states but few transitions."""

import warnings
from copy import deepcopy

import numpy as np
from common import race, row, table
from hmm import PEER, frames, tables, threads
from hmmlearn import hmm as peers
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from skseq import HMM
from skseq.emissions import Gaussian

RANDOM = np.random.default_rng(0)


def symbols(n_iter=30):
    peer = peers.CategoricalHMM(4, **PEER | {"n_iter": n_iter})
    peer.startprob_, peer.transmat_ = tables(4, RANDOM)
    peer.emissionprob_ = RANDOM.dirichlet([1] * 20, 4)
    given = peer.startprob_, peer.transmat_, peer.emissionprob_
    ours = HMM.from_tables(*given, alpha=0, start_alpha=0, max_iter=n_iter, tol=0)
    x = RANDOM.integers(20, size=50_000)
    theirs, mine = np.divide(
        race(lambda: deepcopy(peer).fit(x[:, None]), lambda: ours.fit([x])), n_iter
    )
    result = f"{theirs * 1e3:.1f} ms, {mine * 1e3:.1f} ms: {theirs / mine:.1f}x"
    row("50,000 symbols, 4 states: an iteration of hmmlearn, and ours", result)


def left_to_right(n=500):
    X = [np.repeat(np.arange(n), 4)[:, None] / 2 + RANDOM.normal(size=(4 * n, 1)) for _ in range(5)]
    band = 0.75 * np.eye(n) + 0.25 * np.eye(n, k=1)
    band[-1, -1] = 1
    family = Gaussian(means=np.arange(n)[:, None] / 2, covariances=np.ones((n, 1)))
    dense = HMM.from_tables(np.full(n, 1 / n), np.full((n, n), 1 / n), family, max_iter=8, tol=0)
    sparse = HMM.from_tables(np.eye(n)[0], band, family, allowed=band > 0, max_iter=8, tol=0)
    for name in ("fit", "predict", "predict_proba"):
        times = race(*(lambda m=m, name=name: getattr(m, name)(X) for m in (dense, sparse)), 3)
        row(f"{n} states, dense against left-to-right: `{name}`", f"{times[0] / times[1]:.1f}x")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    threadpool_limits(1)
    table("measure", "result")
    symbols()
    threads("one sequence of 200,000 frames", *frames(1)[:2])
    left_to_right()
