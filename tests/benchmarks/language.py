"""Score the ranker on Cranfield and the summariser on BBC news, and time a large index."""

import pickle
import statistics
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import snowballstemmer
from common import DATA, row, seconds, table
from scipy.stats import ttest_rel
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold, cross_val_predict, train_test_split

from skseq import MRFRanker, Summarizer
from skseq.metrics import mean_average_precision, ndcg_at_k, precision_at_k
from skseq.nlp import Index

sys.path.append(str(Path(__file__).resolve().parents[1]))
from corpora import bbc, cranfield, first_sentences

FOLDS = KFold(5, shuffle=True, random_state=0)


def precisions(y, rankings):
    return np.array([mean_average_precision([a], [b]) for a, b in zip(y, rankings, strict=True)])


def bm25(index, terms, k1, b):
    scores, damping = np.zeros(len(index)), k1 * (1 - b + b * index.lengths / index.lengths.mean())
    for term in terms:
        found, counts = index.matches([term], 0)
        rarity = np.log1p((len(index) - len(found) + 0.5) / (len(found) + 0.5))
        scores[found] += rarity * counts / (counts + damping[found])
    return index.ids[np.argsort(-scores, kind="stable")].tolist()


def tuned_bm25(index, X, y):
    """Choose k1 and b on the training queries of each fold."""
    grid = [(k1, b) for k1 in (0.8, 1.2, 2, 3, 4.5, 7) for b in (0.3, 0.5, 0.75, 0.9, 1)]
    runs = [[bm25(index, terms, *pair) for terms in index.terms(X)] for pair in grid]
    quality, rankings = np.array([precisions(y, run) for run in runs]), {}
    for train, test in FOLDS.split(X):
        rankings |= {q: runs[quality[:, train].mean(axis=1).argmax()][q] for q in test}
    return [rankings[q] for q in range(len(X))]


def ranking():
    documents, X, y = cranfield(DATA)
    index = Index(documents, "english", snowballstemmer.stemmer("english").stemWord)
    runs = {
        f'`dependence="{kind}"`': cross_val_predict(MRFRanker(index, kind), X, y, cv=FOLDS)
        for kind in ("sequential", "full", "none")
    }
    runs["BM25, k1 = 1.2, b = 0.75"] = [bm25(index, own, 1.2, 0.75) for own in index.terms(X)]
    runs["BM25, tuned"] = tuned_bm25(index, X, y)
    table("Cranfield", "MAP", "precision at 10", "nDCG at 10", "p, against sequential")
    first = precisions(y, next(iter(runs.values())))
    for name, run in runs.items():
        own, metrics = precisions(y, run), (mean_average_precision, precision_at_k, ndcg_at_k)
        p = f"{ttest_rel(first, own).pvalue:.2g}" if (own != first).any() else ""
        row(name, *(f"{metric(y, run):.3f}" for metric in metrics), p)


def scale(n_documents=100_000, length=150):
    random = np.random.default_rng(0)
    chances = 1 / np.arange(1, 500_001)
    words = np.array([f"w{k}" for k in range(len(chances))], object)

    def texts(n, size):
        return list(map(" ".join, random.choice(words, (n, size), p=chances / chances.sum())))

    documents, queries, start = texts(n_documents, length), texts(100, 4), time.perf_counter()
    index = Index(documents)
    table(f"{n_documents:,} documents of {length} words", "result")
    row("indexing", f"{time.perf_counter() - start:.1f} s")
    tracemalloc.start()
    Index(documents)
    peak, size = tracemalloc.get_traced_memory()[1], len(pickle.dumps(index))
    tracemalloc.stop()
    row("memory: the index; the peak while indexing", f"{size >> 20} MB; {peak >> 20} MB")
    for kind in ("none", "sequential", "full"):
        ranker = MRFRanker(index, kind).fit()
        times = [1e3 * seconds(ranker.predict, [query], 10) for query in queries]
        spread = f"{statistics.median(times):.0f} ms; {max(times):.0f} ms"
        row(f'a query of four words, `"{kind}"`: median; slowest', spread)


def summaries():
    X, X_test, y, y_test = train_test_split(*bbc(DATA), test_size=0.25, random_state=0)
    table(f"BBC, {len(X_test)} test articles: sentence F1", "`Summarizer`", "first sentences")
    for budget in (None, 0.4, 3):
        found = Summarizer(budget).fit(X, y).predict(X_test)
        both = (
            f1_score(np.hstack(y_test), np.hstack(own)) for own in (found, first_sentences(found))
        )
        row(f"`max_sentences={budget}`", *(f"{100 * own:.1f}" for own in both))


if __name__ == "__main__":
    ranking()
    scale()
    summaries()
