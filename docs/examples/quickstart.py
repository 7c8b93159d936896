"""Tune a named-entity tagger, report on held-out sentences, and tag one.

Usage: python quickstart.py [TRAIN [TEST]]

TRAIN and TEST are CoNLL files, plain or gzipped, with the word first and a label such as B-PER
last. Without TEST a fifth of TRAIN is held out, and without either the packaged sample is used.
"""

import argparse

from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline

from skseq import CRF, TokenFeatures
from skseq.datasets import load_sample
from skseq.io import read_conll
from skseq.metrics import span_f1_scorer, span_report

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("train", nargs="?", help="a CoNLL file; by default the packaged sample")
parser.add_argument("test", nargs="?", help="a CoNLL file; by default a fifth of the first")
parser.add_argument("--encoding", default="utf-8")
args = parser.parse_args()

X, y = read_conll(args.train, encoding=args.encoding) if args.train else load_sample()
if args.test:
    X_test, y_test = read_conll(args.test, encoding=args.encoding)
else:
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=0)

print(f"Searching on {len(X)} sentences. The first run also compiles the kernels.", flush=True)
search = GridSearchCV(
    make_pipeline(TokenFeatures(), CRF()),
    {"crf__c2": [0.01, 0.1, 1]},
    scoring=span_f1_scorer,
    cv=3,
    n_jobs=2,
    error_score="raise",
).fit(X, y)
print(f"Best: {search.best_params_}, with cross-validated span F1 {search.best_score_:.3f}\n")

predicted = search.predict(X_test)
print(span_report(y_test, predicted), end="\n\n")

if args.train:
    sentence = X_test[0]
else:
    sentence = ["Nora", "Quist", "left", "Alder", "Systems", "for", "a", "job", "in", "Oslo", "."]
labels = search.predict([sentence])[0]
print(" ".join(f"{word}/{label}" for word, label in zip(sentence, labels, strict=True)))
