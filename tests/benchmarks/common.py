"""What the benchmarks share. Neither CRF calls a threaded BLAS, so each has one thread."""

import gzip
import multiprocessing
import os
import statistics
import sys
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

SHARED = Path(__file__).resolve().parents[3] / "shared"
if not SHARED.is_dir():
    sys.exit(f"The benchmarks need the data sets and workloads.py in {SHARED}")
sys.path.append(str(SHARED))

import sklearn_crfsuite  # noqa: E402
import workloads  # noqa: E402

from skseq import CRF  # noqa: E402

NAMES = list(workloads.WORKLOADS)
DATA = workloads.DATA


def ours(**parameters):
    """Our form of the peer's model."""
    return CRF(
        **{"c2": 1, "scale": None, "fit_boundaries": False, "constraints": None, **parameters}
    )


def peer(**parameters):
    return sklearn_crfsuite.CRF(**{"c2": 1, "all_possible_transitions": True, **parameters})


def without_false(X):
    """Drop the values False, which the peer gives a weight of its own and we do not."""
    return [[{k: v for k, v in token.items() if v is not False} for token in x] for x in X]


def warm_up():
    """Compile or load the kernels, which startup.py times apart."""
    X, y = [[{"w": "red", "cap": False}, {"w": "fox"}]] * 600, [["J", "N"]] * 600
    for model in (ours(), ours(c1=0.1)):
        model.fit(X, y).predict(X)
        model.predict_proba(X)


def fields(name, separator="\t", n_splits=-1):
    with gzip.open(DATA / name, "rt", encoding="utf-8") as file:
        return [line.strip().split(separator, n_splits) for line in file if line.strip()]


def reuters():
    """R8 as tf-idf: (X, y) for training, and for testing."""
    (y, texts), (y_test, texts_test) = (
        zip(*fields(f"reuters_r8/r8-{name}-all-terms.txt.gz"), strict=True)
        for name in ("train", "test")
    )
    tfidf = TfidfVectorizer().fit(texts)
    return (tfidf.transform(texts), np.array(y)), (tfidf.transform(texts_test), np.array(y_test))


def letters():
    """All OCR letters, shuffled: their pixels and their names."""
    *_, names, pixels = (
        np.random.default_rng(0).permutation(fields("ocr_letters/letters.tsv.gz")[1:]).T
    )
    return np.array(list(map(list, pixels))).astype(float), names


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def race(first, second, rounds=5):
    """Median times of two functions, taken in turns so that both meet the same noise."""
    times = [(seconds(first), seconds(second)) for _ in range(rounds)]
    return tuple(map(statistics.median, zip(*times, strict=True)))


def in_new_process(function, *arguments, environment=()):
    with patch.dict(os.environ, environment), multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(*columns):
    print()
    row(*columns)
    print("|---" * len(columns) + "|")
