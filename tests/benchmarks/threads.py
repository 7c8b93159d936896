"""Time `fit` on an encoded corpus with one thread and with two."""

from functools import partial

from common import NAMES, ours, race, row, table, warm_up, workloads

from skseq import Corpus

if __name__ == "__main__":
    warm_up()
    table("workload", "one thread", "two threads", "ratio", "identical weights")
    for name in NAMES:
        X, y = workloads.load(name)
        X = Corpus.from_dicts(X)
        one, two = ours(), ours(n_jobs=2)
        slow, fast = race(partial(one.fit, X, y), partial(two.fit, X, y), 3)
        same = (one.coef_ != two.coef_).nnz == 0 and (one.transitions_ == two.transitions_).all()
        row(name, f"{slow:.2f} s", f"{fast:.2f} s", f"{slow / fast:.2f}x", "yes" if same else "NO")
