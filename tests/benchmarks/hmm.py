"""Time and score the HMMs, against hmmlearn with its scaled arithmetic. About 3 minutes."""

import gzip
import logging
import resource
import statistics
import warnings
from copy import deepcopy

import numpy as np
from common import DATA, in_new_process, race, row, seconds, table
from hmmlearn import hmm as peers
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from skseq import HMM, HMMClassifier, HMMTagger
from skseq.emissions import Gaussian
from skseq.io import read_conll, read_conllu

N_ITER = 5
PEER = {"implementation": "scaling", "init_params": "", "tol": -np.inf, "n_iter": N_ITER}


def tables(n_states, random):
    return random.dirichlet([5] * n_states), random.dirichlet([5] * n_states, n_states)


def words(n_states, as_strings=False):
    """The peer takes only integers. If we are given the strings, encoding them counts."""
    X, random = read_conll(DATA / "conll2000/train.txt.gz")[0], np.random.default_rng(0)
    symbols, codes = np.unique(np.hstack(X), return_inverse=True)
    peer = peers.CategoricalHMM(n_states, **PEER)
    peer.startprob_, peer.transmat_ = tables(n_states, random)
    peer.emissionprob_ = random.dirichlet([5] * len(symbols), n_states)
    given = peer.startprob_, peer.transmat_, peer.emissionprob_
    if not as_strings:
        X, symbols = np.split(codes, np.cumsum(list(map(len, X)))[:-1]), None
    ours = HMM.from_tables(*given, symbols=symbols, alpha=0, start_alpha=0, max_iter=N_ITER, tol=0)
    return ours, X, peer, (codes[:, None], list(map(len, X)))


def frames(n_sequences):
    random = np.random.default_rng(0)
    peer = peers.GaussianHMM(8, "diag", covars_prior=0, **PEER)
    peer.startprob_, peer.transmat_ = tables(8, random)
    peer.means_, peer.covars_ = random.normal(size=(8, 12)), np.ones((8, 12))
    family = Gaussian(means=peer.means_, covariances=np.ones((8, 12)))
    ours = HMM.from_tables(
        peer.startprob_, peer.transmat_, family, start_alpha=0, max_iter=N_ITER, tol=0
    )
    X = ours.sample(200_000 // n_sequences, n_sequences, random_state=0)[0]
    return ours, X, peer, (np.vstack(X), list(map(len, X)))


def compare(name, ours, X, peer, flat):
    fitted = deepcopy(peer).fit(*flat)
    assert abs(ours.fit(X).score_samples(X).sum() / fitted.score(*flat) - 1) < 1e-6
    assert np.mean(np.hstack(ours.predict(X)) == fitted.predict(*flat)) > 0.999
    em = np.divide(race(lambda: deepcopy(peer).fit(*flat), lambda: ours.fit(X), 3), N_ITER)
    viterbi = race(lambda: fitted.predict(*flat), lambda: ours.predict(X))
    row(name, *(f"{a * 1e3:.0f} ms, {b * 1e3:.0f} ms: {a / b:.1f}x" for a, b in (em, viterbi)))


def threads(name, model, X):
    one, two = (deepcopy(model).set_params(n_jobs=n, max_iter=40) for n in (1, 2))
    times = race(lambda: one.fit(X), lambda: two.fit(X), 3)
    is_same = np.array_equal(one.distribution_.mean(), two.distribution_.mean())
    result = f"{times[0] / times[1]:.2f}x, {'the same' if is_same else 'another'} model"
    row(f"{name}: two threads against one, 40 iterations", result)


def ten_million():
    warnings.simplefilter("ignore", ConvergenceWarning)
    X = [np.random.default_rng(0).integers(20, size=10_000_000).tolist()]
    model = HMM(4, "categorical", n_init=1, max_iter=3, random_state=0)
    times = seconds(model.fit, X) / 3, seconds(model.predict, X)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return "{:.1f} s an iteration, {:.1f} s to decode, a peak of {:.0f} MB".format(*times, peak)


def vowels(name):
    with gzip.open(DATA / f"japanese_vowels/ae.{name}.gz") as file:
        rows = np.loadtxt(file)
    ends = np.flatnonzero((rows == 1).all(axis=1))
    sizes = np.loadtxt(DATA / f"japanese_vowels/size_ae.{name}", int)
    return [part[:-1] for part in np.split(rows, ends + 1)[:-1]], np.repeat(np.arange(9), sizes)


def accuracy():
    train, test = vowels("train"), vowels("test")
    for n in (3, 5):
        models = (HMMClassifier(HMM(n, random_state=seed)) for seed in range(5))
        mean = statistics.mean(model.fit(*train).score(*test) for model in models)
        row(f"Japanese Vowels, `HMMClassifier(HMM({n}))`: mean of five seeds", f"{100 * mean:.2f}")
    files = (DATA / f"ud_english_ewt/en_ewt-ud-{name}.conllu.gz" for name in ("train", "test"))
    train, test = map(read_conllu, files)
    for order in (1, 2):
        taken = seconds((model := HMMTagger(order)).fit, *train)
        row(f"EWT UPOS, `HMMTagger({order})`", f"{100 * model.score(*test):.2f}, in {taken:.1f} s")
    X = [np.loadtxt(DATA / "earthquakes/earthquakes.csv", delimiter=",", skiprows=1)[:, 1]]
    for n in (2, 3):
        found = HMM(n, "poisson", start_alpha=0, random_state=0).fit(X).score_samples(X)[0]
        row(f"earthquakes, Poisson, {n} states, `start_alpha=0`: log-likelihood", f"{found:.4f}")


if __name__ == "__main__":
    long = in_new_process(ten_million)  # first, since a child inherits its parent's peak
    warnings.simplefilter("ignore", ConvergenceWarning)
    logging.disable()
    threadpool_limits(1)
    cases = {
        "words, 4 states": words(4),
        "words, 44 states": words(44),
        "frames, 1,000 sequences": frames(1000),
        "frames, one sequence": frames(1),
        "words as strings, 4 states": words(4, True),
        "words as strings, 44 states": words(44, True),
    }
    table("data", "an EM iteration: peer, skseq", "Viterbi: peer, skseq")
    for name, case in cases.items():
        compare(name, *case)
    table("measure", "result")
    for name in list(cases)[:3]:
        threads(name, *cases[name][:2])
    row("one sequence of 10 million symbols, 4 states", long)
    accuracy()
