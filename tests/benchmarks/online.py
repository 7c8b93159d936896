"""Time the perceptron and stochastic gradient against CRFsuite's, from dicts. About 6 minutes."""

import itertools
import math
import statistics
import warnings

import sklearn_crfsuite
from common import ours, peer, race, row, seconds, table, workloads
from sklearn.exceptions import ConvergenceWarning

from skseq import StructuredPerceptron
from skseq.metrics import span_f1_score

X, y = workloads.load("chunk")


def perceptron():
    X_test, y_test = workloads.load("chunk", test=True)
    mine = StructuredPerceptron(calibrate=False, max_iter=20, tol=0).fit(X[:99], y[:99])
    theirs = sklearn_crfsuite.CRF("ap", max_iterations=20, all_possible_transitions=True)
    times = race(lambda: theirs.fit(X, y), lambda: mine.fit(X, y), rounds=3)
    assert mine.n_iter_ == 20
    scores = (100 * span_f1_score(y_test, model.predict(X_test)) for model in (theirs, mine))
    cells = (f"{t:.1f} s, span F1 {f1:.2f}" for t, f1 in zip(times, scores, strict=True))
    row("perceptron, 20 epochs", *cells, f"{times[0] / times[1]:.1f}x")


def objective_of(model):
    """The peer logs only a running estimate, which is too high."""
    weights = [*model.state_features_.values(), *model.transition_features_.values()]
    loss, tagger = sum(w * w for w in weights), model.tagger_
    for sequence, labels in zip(X, y, strict=True):
        tagger.set(sequence)
        loss -= math.log(tagger.probability(labels))
    return loss


def stochastic_gradient():
    goal = 1.01 * ours(tol=1e-6).fit(X, y).loss_curve_[-1]
    for epochs in itertools.count(5, 5):
        mine = ours(solver="sgd", max_iter=epochs, random_state=0)
        if mine.fit(X, y).loss_curve_[-1] <= goal:
            break
    taken = statistics.median(seconds(mine.fit, X, y) for _ in range(3))
    # The peer is spared its search for a rate, which finds its first guess. Its time is that of
    # its last run that falls short.
    short = None
    for n in itertools.count(15, 5):
        theirs = peer(algorithm="l2sgd", max_iterations=n, calibration_max_trials=2)
        spent = seconds(theirs.fit, X, y)
        if objective_of(theirs) <= goal:
            break
        short = n, spent
    cells = f"over {short[0]} epochs, {short[1]:.1f} s", f"{epochs} epochs, {taken:.1f} s"
    row("SGD, to 1% above the optimum", *cells, f"{short[1] / taken:.1f}x")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    table("chunk", "peer", "skseq", "ratio")
    perceptron()
    stochastic_gradient()
