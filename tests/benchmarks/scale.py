"""Train on 1, 10 and 50 times CoNLL-2000, each in a new process. Linux. About 15 minutes."""

import sys
import tempfile
import time
import warnings
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import DATA, in_new_process, ours, row, table, warm_up, workloads
from memory import megabytes

from skseq import Corpus, HashedFeatures, TokenFeatures
from skseq.io import read_conll
from skseq.linear import LogLinearLoss


def write_text(path, n_copies):
    """Repeat the sentences with other words, so that words and their pairs keep growing.

    In each further copy, half of the words are drawn anew from those with the same two tags. New
    words then come as Heaps' law says, with the exponent that the text itself shows.
    """
    sentences, random = workloads.read(DATA / "conll2000/train.txt.gz"), np.random.default_rng(0)
    words = np.array([word for own in sentences for word, *_ in own], object)
    rests, peers = [], defaultdict(list)
    for sentence in sentences:
        for t, (_, pos, chunk) in enumerate(sentence, 1):
            peers[pos, chunk].append(len(rests))
            rests.append(f" {pos} {chunk}\n" + "\n" * (t == len(sentence)))
    _, places, counts = np.unique(words, return_index=True, return_counts=True)
    exponent = np.log2(len(counts) / len(set(words[: len(words) // 2])))
    with open(path, "w") as file:
        for k in range(n_copies):
            text = words.copy()
            for own in map(np.array, peers.values() if k else ()):
                drawn = own[random.random(len(own)) < 0.5]
                text[drawn] = words[random.choice(own, len(drawn))]
            n_new = int(len(counts) * ((k + 1) ** exponent - k**exponent)) * (k > 0)
            new = random.choice(places[counts <= 2], n_new, replace=False)
            text[new] = [f"{word[:1]}{k}{word[1:]}" for word in words[new]]
            file.writelines(text + rests)


def as_dicts(path):
    X, y = read_conll(path, ("word", "pos", "label"), lazy=True)
    rows = ([list(token.values()) for token in own] for own in X)
    return Corpus.from_dicts(map(workloads.chunk_features, rows)), y


def as_words(path):
    X, y = read_conll(path, lazy=True)
    return TokenFeatures().transform(X), y


def hashed(path):
    X, y = read_conll(path, lazy=True)
    return HashedFeatures(TokenFeatures()).transform(X), y


def measure(read, path, max_iter):
    warm_up()
    start, passes, evaluate = time.perf_counter(), [], LogLinearLoss.loss_gradient
    corpus, y = read(path)
    reading, early = time.perf_counter() - start, megabytes("VmHWM")

    def timed(*arguments):
        passes.append(-time.perf_counter())
        result = evaluate(*arguments)
        passes[-1] += time.perf_counter()
        return result

    with (
        patch.object(LogLinearLoss, "loss_gradient", timed),
        warnings.catch_warnings(action="ignore"),
    ):
        model = ours(max_iter=max_iter).fit(corpus, y)
    peak, a_pass = megabytes("VmHWM"), np.median(passes)
    return (
        f"{corpus.n_tokens:,}",
        f"{len(model._model.weights.values):,}",
        f"{reading:.0f} s",
        f"{a_pass:.2f} s, {1e9 * a_pass / corpus.n_tokens:.0f} ns a token",
        f"{early / 1024:.1f} GB; {peak / 1024:.1f} GB",
    )


if __name__ == "__main__":
    table("input", "tokens", "weights", "reading", "a pass", "peak: reading; in all")
    with tempfile.TemporaryDirectory() as folder:
        for n_copies in map(int, sys.argv[1:] or (1, 10, 50)):
            write_text(path := Path(folder, "text"), n_copies)
            for name, read in {"dicts": as_dicts, "words": as_words, "hashed": hashed}.items():
                row(f"{n_copies}x, {name}", *in_new_process(measure, read, path, 66))
