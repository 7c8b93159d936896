"""Time `fit` from dicts against CRFsuite's time to reach the same loss. About 10 minutes."""

import statistics

import numpy as np
from common import NAMES, ours, peer, row, seconds, table, warm_up, workloads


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


def compare(name, X, y, rival, model):
    taken = statistics.median(seconds(model.fit, X, y) for _ in range(3))
    loss = model.loss_curve_[-1]
    ratio = rival.time_to(loss) / taken
    row(
        name,
        f"{len(rival.losses)} iterations, {rival.total:.1f} s",
        f"{rival.time_to(loss):.1f} s",
        f"{model.n_iter_} iterations, {taken:.2f} s",
        f"{loss / rival.losses[-1] - 1:+.3%}",
        f"{ratio:.1f}x",
    )
    return ratio


def main():
    warm_up()
    table(
        "workload", "peer, whole fit", "peer, to our loss", "skseq", "loss against peer's", "ratio"
    )
    ratios = []
    for name in NAMES:
        X, y = workloads.load(name)
        ratios.append(compare(name, X, y, PeerRun(X, y), ours()))
    row("geometric mean", "", "", "", "", f"{statistics.geometric_mean(ratios):.1f}x")

    X, y = workloads.load("ner")
    rival, model = PeerRun(X, y, c1=0.1, c2=0.1, max_iterations=100), ours(c1=0.1, c2=0.1)
    compare("ner, L1, to convergence", X, y, rival, model)
    level = int(np.argmax(model.loss_curve_ <= rival.losses[-1])) + 1
    compare("ner, L1, to the peer's loss", X, y, rival, model.set_params(max_iter=level))


if __name__ == "__main__":
    import warnings

    from sklearn.exceptions import ConvergenceWarning

    warnings.simplefilter("ignore", ConvergenceWarning)
    main()
