"""Measure second order, hidden labels, span probabilities, class weights, rows and vectors."""

import statistics
import sys
import time
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import DATA, in_new_process, ours, peer, row, seconds, table, workloads
from memory import added_by_fit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, recall_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline

from skseq import CRF, RowClassifier, StackedTagger, TokenFeatures
from skseq.io import read_conll
from skseq.linear import LogLinearLoss
from skseq.metrics import span_f1_score
from skseq.spans import labels_to_spans

sys.path.append(str(Path(__file__).resolve().parents[1]))
import corpora

PENALTIES = [0.03, 0.1, 0.3, 1, 3]


def noun_phrases():
    def read(name):
        X, y = read_conll(DATA / f"conll2000/{name}.txt.gz", ("word", "pos", "label"))
        return X, [[label if label.endswith("-NP") else "O" for label in labels] for labels in y]

    (X, y), (X_test, y_test) = read("train"), read("test")
    for crf in (CRF(), CRF(order=2, edge_features=True)):
        model = make_pipeline(TokenFeatures(), crf)
        taken = seconds(model.fit, X, y)
        score = span_f1_score(y_test, model.predict(X_test))
        row(f"noun phrases, `{crf}`: span F1", f"{100 * score:.2f}, fitted in {taken:.0f} s")


def spanish():
    (X, y), (X_test, y_test) = (
        read_conll(DATA / f"conll2002/esp.{n}.gz") for n in ("train", "testb")
    )
    X, X_test = map(TokenFeatures().transform, (X, X_test))
    random = np.random.default_rng(0)
    hidden = [[None if random.random() < 0.5 else label for label in labels] for labels in y]
    for name, labels in (("half of the labels hidden", hidden), ("all labels", y)):
        crf = CRF().fit(X, labels)
        row(f"Spanish, {name}: span F1", f"{100 * span_f1_score(y_test, crf.predict(X_test)):.2f}")

    gold = [{span[:3] for span in labels_to_spans(labels)} for labels in y_test]
    found = zip(crf.predict_spans(X_test), gold, strict=True)
    p, right = np.array([(s.probability, s[:3] in true) for spans, true in found for s in spans]).T
    bins = np.minimum(p * 10, 9).astype(int)
    error = np.abs(np.bincount(bins, p - right)).sum() / len(p)
    row("Spanish: calibration error of spans", f"{error:.3f}")
    table("probability", "spans", "mean probability", "share right")
    for b in np.unique(bins):
        means = (f"{values[bins == b].mean():.2f}" for values in (p, right))
        row(f"{b / 10:.1f} to {(b + 1) / 10:.1f}", (bins == b).sum(), *means)


def letters():
    X, y, train = corpora.ocr_letters(DATA)
    for name, model, grid, columns in (
        ("`RowClassifier(CRF())`", RowClassifier(CRF(), 0), "tagger__c2", slice(None)),
        ("logistic regression", LogisticRegression(max_iter=1000), "C", slice(1, None)),
    ):
        search = GridSearchCV(model, {grid: PENALTIES}, cv=GroupKFold(3))
        search.fit(X[train, columns], y[train], groups=X[train, 0])
        score = search.score(X[~train, columns], y[~train])
        row(f"OCR letters, {name}: accuracy", f"{100 * score:.1f}, with {search.best_params_}")

    folds = KFold(3, shuffle=True, random_state=0)  # the file is sorted by word
    search = GridSearchCV(CRF(), {"c2": PENALTIES}, cv=folds)
    search.fit(*corpora.as_sequences(X[train], y[train]))
    score = search.score(*corpora.as_sequences(X[~train], y[~train]))
    result = f"{100 * score:.1f}, with {search.best_params_}"
    row("OCR letters, `CRF()` on arrays of pixels alone: accuracy", result)


def activities():
    X, y = corpora.rfid_activities(DATA)
    for crf in (CRF(), CRF(class_weight="balanced")):
        predicted = cross_val_predict(RowClassifier(crf, 0), X, y, groups=X[:, 0], cv=GroupKFold(3))
        recalls = 100 * recall_score(y, predicted, average=None)
        macro_f1 = 100 * f1_score(y, predicted, average="macro")
        result = f"{recalls.mean():.1f}; lowest recall {recalls.min():.1f}; macro F1 {macro_f1:.1f}"
        row(f"RFID activities, `{crf}`: balanced accuracy", result)


def stacking():
    X, y = corpora.rfid_activities(DATA)
    trees = HistGradientBoostingClassifier(random_state=0)
    for name, model, columns in (
        ("boosted trees", trees, X[:, 1:]),
        ("`StackedTagger` on those trees", RowClassifier(StackedTagger(trees), 0), X),
    ):
        predicted = cross_val_predict(model, columns, y, groups=X[:, 0], cv=GroupKFold(3))
        row(
            f"RFID activities, {name}: macro F1",
            f"{100 * f1_score(y, predicted, average='macro'):.1f}",
        )


def rare_entities():
    names = ("wnut17train.conll", "emerging.dev.conll", "emerging.test.annotated")
    splits = (read_conll(DATA / f"wnut17/{name}.gz") for name in names)
    train, dev, test = ((TokenFeatures().transform(X), y) for X, y in splits)
    models = {w: CRF(class_weight={"O": 1 / w}).fit(*train) for w in (1, 3, 10, 30, 100)}

    def f1(weight, split):
        X, y = split
        return 100 * span_f1_score(y, models[weight].predict(X))

    best = max(models, key=lambda weight: f1(weight, dev))
    result = "; ".join(f"{f1(weight, test):.2f} at {weight}" for weight in (1, 3, best))
    row("WNUT-17, by the weight of entities: span F1", result)


def dense_data(n_sequences=None):
    y = workloads.load("ner")[1][:n_sequences]
    random = np.random.default_rng(0)
    return [random.standard_normal((len(labels), 300), np.float32) for labels in y], y


def dense_memory():
    warnings.simplefilter("ignore", ConvergenceWarning)
    X, y = dense_data()
    ours(max_iter=2).fit(X[:9], y[:9])
    return added_by_fit(ours(max_iter=8), X, y) / (sum(rows.nbytes for rows in X) / 2**20)


def dense_vectors():
    """Time passes on 1,000 sentences, as the peer's dicts for all would take about 8 GB."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    X, y = dense_data(1000)
    keys = [str(k) for k in range(300)]
    dicts = ([dict(zip(keys, vector, strict=True)) for vector in rows.tolist()] for rows in X)
    log = peer(max_iterations=12, min_freq=-1e9).fit(dicts, y).training_log_.iterations
    theirs = statistics.median(entry["time"] / entry["linesearch_trials"] for entry in log)
    times, evaluate = [], LogLinearLoss.loss_gradient

    def timed(*arguments, **options):
        start = time.perf_counter()
        result = evaluate(*arguments, **options)
        times.append(time.perf_counter() - start)
        return result

    with patch.object(LogLinearLoss, "loss_gradient", timed):
        ours().fit(X, y)
    for name, mine in (
        ("a pass", statistics.median(times)),
        ("a whole fit, over its iterations", seconds((model := ours()).fit, X, y) / model.n_iter_),
    ):
        result = f"{mine * 1e3:.1f} ms, peer {theirs * 1e3:.0f} ms: {theirs / mine:.0f}x"
        row(f"300 dense values: {name}", result)
    row(
        "300 dense values: memory that `fit` adds",
        f"{in_new_process(dense_memory):.2f} of the vectors' own",
    )


if __name__ == "__main__":
    CRF(order=2).fit([[{}] * 3], [["A", None, "B"]])
    table("measure", "result")
    dense_vectors()
    noun_phrases()
    letters()
    activities()
    stacking()
    rare_entities()
    spanish()
