"""Time prediction from dicts on the test splits, in a batch and a sentence at a time."""

import statistics
from functools import partial

from common import NAMES, ours, peer, race, row, seconds, table, warm_up, workloads


def report(name, measure, theirs, mine, unit="ms"):
    scale = {"ms": 1e3, "µs": 1e6}[unit]
    times = (f"{taken * scale:.0f} {unit}" for taken in (theirs, mine))
    row(name, measure, *times, f"{theirs / mine:.1f}x")


if __name__ == "__main__":
    warm_up()
    table("workload", "call", "peer", "skseq", "ratio")
    for name in NAMES:
        X, y = workloads.load(name)
        # The peer's speed depends on which weights it has, not on how good they are.
        model, rival = ours().fit(X, y), peer(max_iterations=3).fit(X, y)
        X, _ = workloads.load(name, test=True)
        report(name, "`predict`", *race(partial(rival.predict, X), partial(model.predict, X)))
        marginals = partial(rival.predict_marginals, X), partial(model.predict_proba, X)
        report(name, "`predict_proba`", *race(*marginals))
        theirs = statistics.median(seconds(rival.predict_single, sentence) for sentence in X)
        mine = statistics.median(seconds(model.predict, [sentence]) for sentence in X)
        report(name, "one sentence, median", theirs, mine, "µs")
