"""Time `fit` from dicts against CRFsuite's time to reach the same loss. About 6 minutes."""

import statistics
import sys
import warnings

import numpy as np
from common import (
    NAMES,
    in_new_process,
    ours,
    peer,
    row,
    seconds,
    table,
    warm_up,
    without_false,
    workloads,
)
from sklearn.exceptions import ConvergenceWarning


class PeerRun:
    """One whole fit of the peer, and from its log the time at which it passed any loss."""

    def __init__(self, X, y, **parameters):
        model = peer(**parameters)
        self.total = seconds(model.fit, X, y)
        log = model.training_log_.iterations
        self.losses = np.array([iteration["loss"] for iteration in log])
        times = np.cumsum([iteration["time"] for iteration in log])
        self.times = times + (self.total - times[-1])  # encoding and saving count, as ours do

    def time_to(self, loss):
        reached = self.losses <= loss
        return self.times[reached.argmax()] if reached.any() else self.total


def load(name):
    X, y = workloads.load(name)
    return without_false(X), y


def timed_fit(name, parameters):
    warm_up()
    X, y = load(name)
    model = ours(**parameters)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return statistics.median(seconds(model.fit, X, y) for _ in range(3)), model.loss_curve_


def compare(title, name, rival, **parameters):
    taken, losses = in_new_process(timed_fit, name, parameters)
    ratio = rival.time_to(losses[-1]) / taken
    row(
        title,
        f"{len(rival.losses)} iterations, {rival.total:.0f} s",
        f"{rival.time_to(losses[-1]):.0f} s",
        f"{len(losses)} iterations, {taken:.1f} s",
        f"{losses[-1] / rival.losses[-1] - 1:+.3%}",
        f"{ratio:.1f}x",
    )
    return ratio, losses


if __name__ == "__main__":
    table("workload", "peer", "peer, to our loss", "skseq", "our loss", "ratio")
    ratios = [compare(name, name, PeerRun(*load(name)))[0] for name in NAMES]
    row("geometric mean", "", "", "", "", f"{statistics.geometric_mean(ratios):.1f}x")
    if "--no-l1" in sys.argv:
        sys.exit()

    l1 = {"c1": 0.1, "c2": 0.1}
    rival = PeerRun(*load("ner"), max_iterations=100, **l1)
    _, losses = compare("ner, L1, to convergence", "ner", rival, **l1)
    level = int(np.argmax(losses <= rival.losses[-1])) + 1
    compare("ner, L1, to the peer's loss", "ner", rival, max_iter=level, **l1)
