"""Time switching regressions against statsmodels' MarkovRegression, restarts included."""

import warnings

import pandas as pd
from common import DATA, race, row, table
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression
from threadpoolctl import threadpool_limits

from skseq import HMM
from skseq.emissions import Regression

SEARCH_REPS = 20  # as in the peer's own example of a random search


def compare(name, frame, target, inputs, lags, shared_variance, n_regimes=2):
    y = frame[target]
    regressors = frame[inputs].assign(**{f"lag{i}": y.shift(i) for i in range(1, lags + 1)})
    is_complete = regressors.notna().all(axis=1)
    exog = regressors[is_complete].to_numpy() if regressors.shape[1] else None
    endog = y[is_complete].to_numpy()
    X = [frame[[target, *inputs]].to_numpy()]
    family = Regression(0, range(1, len(inputs) + 1), lags, shared_variance)

    def peer(search_reps=SEARCH_REPS):
        model = MarkovRegression(
            endog, n_regimes, exog=exog, switching_variance=not shared_variance
        )
        return model.fit(search_reps=search_reps, cov_type="none", rng=0).llf

    def ours():
        hmm = HMM(n_regimes, family, start="stationary", transition_alpha=0, random_state=0)
        return hmm.fit(X).score_samples(X)[0]

    likelihoods = f"{peer(0):.3f}, {peer():.3f}, {ours():.3f}"  # which also warms both up
    peer_time, our_time = race(peer, ours)
    single_time, _ = race(lambda: peer(0), lambda: None)
    times = ", ".join(f"{1000 * time:.0f}" for time in (single_time, peer_time, our_time))
    row(name, likelihoods, times, f"{peer_time / our_time:.1f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    funds = pd.read_csv(DATA / "regimes/fedfunds.csv")
    returns = pd.read_csv(DATA / "regimes/areturns.csv")
    order = "peer from one start, peer with restarts, skseq"
    table("model", f"log-likelihood: {order}", f"ms: {order}", "speed-up, with restarts")
    compare("federal funds, intercept only", funds, "fedfunds", [], 0, True)
    compare("federal funds, one lag", funds, "fedfunds", [], 1, True)
    compare("federal funds, one lag, two inputs", funds, "fedfunds", ["ogap", "inf"], 1, True)
    compare("the same, 3 regimes", funds, "fedfunds", ["ogap", "inf"], 1, True, 3)
    compare("absolute returns, one lag, switching variance", returns, "areturns", [], 1, False)
