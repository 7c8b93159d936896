"""Time MaxEnt, the perceptron, the SVM and linear regression against scikit-learn's."""

import warnings

import numpy as np
from common import letters, race, reuters, row, table
from sklearn import linear_model, svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

from skseq import SVM, LinearRegression, MaxEnt, Perceptron


def compare(name, theirs, ours, train, test, rounds=7):
    ours.fit(*train).predict(test[0])
    fit = race(lambda: theirs.fit(*train), lambda: ours.fit(*train), rounds)
    predict = race(lambda: theirs.predict(test[0]), lambda: ours.predict(test[0]), rounds)
    times = (
        f"{a * 1e3:.3g} ms, {b * 1e3:.3g} ms: {a / b:.1f}x"
        if a < 1
        else f"{a:.2f} s, {b:.2f} s: {a / b:.1f}x"
        for a, b in (fit, predict)
    )
    row(name, *times, ", ".join(f"{100 * model.score(*test):.2f}" for model in (theirs, ours)))


def objective(model, X, y):
    return log_loss(y, model.predict_proba(X), normalize=False) + np.square(model.coef_).sum() / 2


def maxent(train, test):
    """Stop each of the peer's solvers as soon as it reaches the loss at which our fit stops."""
    for own, solver in (
        ("lbfgs", "lbfgs"),
        ("lbfgs", "newton-cg"),
        ("lbfgs", "sag"),
        ("sgd", "sag"),
    ):
        ours = MaxEnt(solver=own, random_state=0)
        goal = objective(ours.fit(*train), *train)
        theirs = linear_model.LogisticRegression(solver=solver, tol=0, max_iter=1, random_state=0)
        while objective(theirs.fit(*train), *train) > goal * (1 + 1e-6):
            theirs.max_iter += 1 + theirs.max_iter // 20
        compare(f"`MaxEnt`, R8: `{own}` against `{solver}`", theirs, ours, train, test)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    threadpool_limits(1)
    train, test = reuters()
    pixels, names = letters()
    table("model and data", "fit: peer, skseq", "predict: peer, skseq", "score: peer, skseq")
    compare("`SVM`, R8", svm.SVC(), SVM(), train, test, 3)
    parts = [(pixels[rows], names[rows]) for rows in (slice(5000), slice(5000, 10_000))]
    compare("`SVM`, 5,000 letters", svm.SVC(), SVM(), *parts, 3)
    maxent(train, test)
    compare(
        "`Perceptron(calibrate=False)`, R8",
        linear_model.Perceptron(),
        Perceptron(calibrate=False),
        train,
        test,
    )
    parts = [(X, (y == "earn") * 1.0) for X, y in (train, test)]
    compare(
        "`LinearRegression`, R8", linear_model.LinearRegression(), LinearRegression(), *parts, 3
    )
    compare(
        "`LinearRegression(1)`, R8, against `Ridge`",
        linear_model.Ridge(),
        LinearRegression(1),
        *parts,
    )
