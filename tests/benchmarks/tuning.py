"""Time `CRFCV` against grid searches, or with the argument "accuracy" score it."""

import sys

import numpy as np
from accuracy import TASKS
from common import DATA, peer, row, seconds, table, warm_up
from fit import load
from sklearn.model_selection import GridSearchCV

from skseq import CRF, CRFCV, Corpus, TokenFeatures
from skseq.metrics import span_f1_scorer
from skseq.spans import labels_to_spans

C2S = [3, 1, 0.3, 0.1, 0.03, 0.01]
PLAIN = {"scale": None, "fit_boundaries": False, "constraints": None}


def searches():
    warm_up()
    X, y = load("ner")
    CRFCV(C2S, **PLAIN).fit(X[:300], y[:300])
    corpus = Corpus.from_dicts(X)
    table("search of six penalties on ner", "its time", "`CRFCV`", "ratio")
    mine = seconds(CRFCV(C2S, **PLAIN).fit, corpus, y)
    search = GridSearchCV(CRF(**PLAIN), {"c2": C2S}, cv=3, scoring=span_f1_scorer)
    theirs = seconds(search.fit, corpus, y)
    row(
        "`GridSearchCV(CRF())`, on a `Corpus`",
        f"{theirs:.0f} s",
        f"{mine:.1f} s",
        f"{theirs / mine:.1f}x",
    )

    # The peer's whole search takes half an hour, so time its cheapest fits on one of the folds.
    mine, first = seconds(CRFCV(C2S, **PLAIN).fit, X, y), len(X) // 3
    theirs, n_fits = 0.0, 0
    for c2 in C2S:
        taken = seconds(peer(c2=c2).fit, X[first:], y[first:])
        theirs, n_fits = theirs + taken, n_fits + 1
        at_least = 3 * (theirs + taken * (len(C2S) - n_fits))
        if n_fits >= 2 and at_least > 60 * mine:
            break
    title = f"sklearn-crfsuite, from dicts, by {n_fits} of its fits"
    row(title, f"over {at_least:.0f} s", f"{mine:.1f} s", f"over {at_least / mine:.0f}x")


def calibration_error(model, X, y):
    found = [
        (span.probability, span[:3] in {true[:3] for true in labels_to_spans(labels)})
        for spans, labels in zip(model.predict_spans(X), y, strict=True)
        for span in spans
    ]
    p, right = np.transpose(found)
    return np.abs(np.bincount(np.minimum(p * 10, 9).astype(int), p - right)).sum() / len(p)


def accuracy():
    table("task", "`CRFCV()`", "its `c2_`", "its temperature", "`CRF` at each `c2` from 1 to 0.01")
    for name, (read, files, metric) in TASKS.items():
        train, (X, y) = (
            (TokenFeatures().transform(X), y) for X, y in (read(DATA / f) for f in files)
        )
        model = CRFCV().fit(*train)
        models = [model if c2 == model.c2_ else CRF(c2=c2).fit(*train) for c2 in C2S[1:]]
        own, *others = (f"{100 * metric(y, each.predict(X)):.2f}" for each in (model, *models))
        row(name, own, model.c2_, f"{model.temperature_:.2f}", ", ".join(others))
        if "Spanish" in name:
            row(
                "its calibration error of spans",
                f"{calibration_error(model, X, y):.3f}",
                "",
                "",
                "",
            )


if __name__ == "__main__":
    accuracy() if "accuracy" in sys.argv else searches()
