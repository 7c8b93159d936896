"""Measure the peak resident memory that `fit` adds, each in a new process. Linux with glibc."""

import ctypes
import re
import warnings
from pathlib import Path

import numpy as np
from common import NAMES, in_new_process, ours, peer, row, table, warm_up, workloads
from sklearn.exceptions import ConvergenceWarning


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def added_by_fit(model, X, y):
    warm_up()
    ctypes.CDLL(None).malloc_trim(0)  # or the fit would reuse freed memory unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmRSS")
    model.fit(X, y)
    return megabytes("VmHWM") - before


def on_workload(name, is_ours):
    # The peer has allocated everything once its six steps of history are full.
    return added_by_fit(ours() if is_ours else peer(max_iterations=10), *workloads.load(name))


def on_many_labels():
    """Each of 250,000 tokens has four features of its own, and four from Zipf's law."""
    random = np.random.default_rng(0)
    common = random.zipf(1.3, (250_000, 4)) % 50_000
    tokens = [
        {f"own{k}": str(t) for k in range(4)} | {f"common{k}": str(v) for k, v in enumerate(values)}
        for t, values in enumerate(common.tolist())
    ]
    X = [tokens[t : t + 25] for t in range(0, len(tokens), 25)]
    model = ours(max_iter=8)  # enough to fill the history
    warnings.simplefilter("ignore", ConvergenceWarning)
    added = added_by_fit(model, X, random.integers(500, size=(len(X), 25)).tolist())
    return added, *model.coef_.shape, model.coef_.nnz, model.n_iter_


if __name__ == "__main__":
    table("workload", "peer", "skseq", "ratio")
    for name in NAMES:
        theirs, mine = (in_new_process(on_workload, name, is_ours) for is_ours in (False, True))
        row(name, f"{theirs:.0f} MB", f"{mine:.0f} MB", f"{mine / theirs:.2f}")
    added, n_labels, n_features, n_weights, n_iter = in_new_process(on_many_labels)
    size = f"{n_labels} labels, {n_features:,} features, {n_weights:,} weights, {n_iter} iterations"
    row(size, "", f"{added:.0f} MB", "")
