"""Find the longest stretch of each fit in which Python cannot act on Ctrl-C. About 5 minutes."""

import signal
import sys
import time
import traceback
import warnings

import numpy as np
import pandas as pd
from common import DATA, letters, reuters, row, table
from sklearn.pipeline import make_pipeline

import skseq as s
from skseq.io import read_conll, read_conllu, read_network
from skseq.neural import NeuralTagger


def longest_wait(model, *data, seconds=20):
    """Ring an alarm every 10 ms, and stop the fit by it after so many seconds."""
    start = last = time.perf_counter()
    worst, place = 0, ""

    def ring(_, frame):
        nonlocal last, worst, place
        if (now := time.perf_counter()) - last > worst:
            stack = traceback.extract_stack(frame)
            if not any("numba" in own.filename for own in stack):  # which may be compiling
                ours = [own.name for own in stack if "/skseq/" in own.filename]
                worst, place = now - last, "".join(ours[-1:])
        last = time.perf_counter()
        if now - start > seconds:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        model.fit(*data)
    except KeyboardInterrupt:
        if (unwinding := time.perf_counter() - last) > worst:
            worst, place = unwinding, "stopping"
    signal.setitimer(signal.ITIMER_REAL, 0)
    return f"{worst:.2f} s", f"`{place}`"


def fits():
    words, tags = read_conll(DATA / "conll2000/train.txt.gz")
    words, tags = words * 10, tags * 10
    corpus, frames = (
        s.TokenFeatures().transform(words),
        np.random.default_rng(0).random((10**6, 12)),
    )
    (texts, topics), (pixels, names) = reuters()[0], letters()
    cells = pd.DataFrame(
        read_network(DATA / "bnlearn/alarm.bif.gz").sample(200_000, random_state=0)
    )
    holes = cells.mask(np.random.default_rng(0).random(cells.shape) < 0.3)
    trees = read_conllu(DATA / "ud_english_ewt/en_ewt-ud-train.conllu.gz", ("word", "upos"), "tree")
    many = np.tile(pixels, (10, 1)), np.tile(names, 10)
    few = {"max_iter": 2}
    yield make_pipeline(s.TokenFeatures(), s.CRF(**few)), words, tags
    for options in ({"n_jobs": 2}, {"solver": "sgd"}, {"order": 2}):
        yield s.CRF(**few, **options), corpus, tags
    for kind in (s.MEMM, s.StructuredPerceptron, NeuralTagger):
        yield kind(**few), corpus, tags
    yield s.HMMTagger(2), words, tags
    yield s.HMM(44, n_init=1, **few), words
    yield s.HMM(8, n_init=2, **few), [frames]
    for kind in (s.MaxEnt, s.Perceptron):
        yield kind(**few), *many
    yield s.MaxEnt(solver="sgd", **few), *many
    yield s.NaiveBayes(), *many
    yield s.KMeans(100, n_init=1, **few), many[0]
    yield s.GaussianMixture(26, **few), many[0]
    yield s.SVM(n_jobs=2), pixels, np.searchsorted(["h", "p"], names)
    yield s.SVM(), texts, topics
    yield s.LinearRegression(), texts, topics == "earn"
    yield s.LinearRegression(), many[0], many[1] < "m"
    yield s.BayesianNetwork(**few), holes
    yield s.MarkovNetwork(**few), holes
    yield s.BayesianNetworkClassifier(), cells.iloc[:, 1:], cells.iloc[:, 0]
    yield s.DependencyParser(), *trees


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table("model", "longest wait", "in")
    for model, *data in fits():
        name = " ".join(repr(model).split())
        if all(word in name for word in sys.argv[1:]):
            row(f"`{name}`", *longest_wait(model, *data))
