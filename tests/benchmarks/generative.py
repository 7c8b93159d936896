"""Time naive Bayes, mixtures and k-means against scikit-learn's, on the same work."""

import warnings

import numpy as np
from common import letters, race, reuters, row, table
from sklearn import cluster, mixture, naive_bayes
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from skseq import GaussianMixture, KMeans, NaiveBayes


def compare(name, theirs, ours, X, y=None):
    ours.fit(X, y).predict(X), theirs.fit(X, y)
    # scikit-learn's k-means counts a last iteration in which nothing moves.
    assert 0 <= getattr(theirs, "n_iter_", 0) - getattr(ours, "n_iter_", 0) <= ("k-means" in name)
    fit = race(lambda: theirs.fit(X, y), lambda: ours.fit(X, y), 3 if "mixture" in name else 21)
    predict = race(lambda: theirs.predict(X), lambda: ours.predict(X))
    row(name, *(f"{a * 1e3:.1f} ms, {b * 1e3:.1f} ms: {a / b:.2f}x" for a, b in (fit, predict)))


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    threadpool_limits(1)
    (text, topics), _ = reuters()
    pixels, names = letters()
    random = np.random.default_rng(0)
    points = random.normal(size=(100_000, 12)) + random.normal(size=(8, 12)).repeat(12_500, axis=0)
    table("model and data", "fit: peer, skseq", "predict: peer, skseq")
    compare("counts, R8", naive_bayes.MultinomialNB(), NaiveBayes(), text, topics)
    compare("presence, R8", naive_bayes.BernoulliNB(), NaiveBayes("bernoulli"), text, topics)
    compare("Gaussian, letters", naive_bayes.GaussianNB(), NaiveBayes(), pixels, names)
    compare(
        "Gaussian, points",
        naive_bayes.GaussianNB(),
        NaiveBayes(),
        points,
        np.arange(100_000) // 12_500,
    )
    for name, X, n in (("points", points, 8), ("5,000 letters", pixels[:5000], 26)):
        for kind in ("spherical", "diag", "tied", "full"):
            same = {
                "covariance_type": kind,
                "max_iter": 10,
                "tol": 0,
                "means_init": X[:: len(X) // n][:n],
            }
            theirs = mixture.GaussianMixture(n, init_params="random_from_data", **same)
            compare(f"mixture, {kind}, {name}", theirs, GaussianMixture(n, **same), X)
    for name, X in (("points", points), ("R8", text)):
        same = {"max_iter": 20, "tol": 0, "random_state": 0}
        compare(f"k-means, {name}", cluster.KMeans(8, **same), KMeans(8, **same), X)
