"""Measure what an iteration costs on two Dask workers, beside the work itself. Linux."""

import statistics
import time
import warnings
from pathlib import Path
from unittest.mock import patch

import dask
import dask.bag
from common import ours, row, table, workloads
from distributed import Client, LocalCluster

from skseq.linear import LogLinearLoss
from skseq.linear._distributed import DistributedLoss


def part(name, k, n):
    X, y = workloads.load(name)
    return list(zip(X, y, strict=True))[k::n]


def loopback_bytes():
    line = next(own for own in Path("/proc/net/dev").read_text().splitlines() if "lo:" in own)
    return int(line.split()[1])


def a_pass(X, y):
    """Give the median seconds and bytes of a pass, and the model."""
    loss_class = LogLinearLoss if isinstance(X, list) else DistributedLoss
    seconds, sizes, evaluate = [], [], loss_class.loss_gradient

    def timed(*arguments):
        size, start = loopback_bytes(), time.perf_counter()
        result = evaluate(*arguments)
        seconds.append(time.perf_counter() - start)
        sizes.append(loopback_bytes() - size)
        return result

    with patch.object(loss_class, "loss_gradient", timed), warnings.catch_warnings(action="ignore"):
        model = ours(tol=1e-6).fit(X, y)
    return statistics.median(seconds), statistics.median(sizes), model


if __name__ == "__main__":
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    table(
        "workload",
        "weights",
        "a pass: one thread; two workers",
        "overhead",
        "moved",
        "pays from",
        "loss",
    )
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        for name in ("ner", "chunk"):
            X, y = workloads.load(name)
            n_tokens, (local, _, alone) = sum(map(len, y)), a_pass(X, y)
            del X, y
            pairs = dask.bag.from_delayed([dask.delayed(part)(name, k, 2) for k in range(2)])
            spread, size, model = a_pass(pairs.pluck(0), pairs.pluck(1))
            overhead = spread - local / 2
            row(
                name,
                f"{model.coef_.nnz:,}",
                f"{1e3 * local:.0f} ms; {1e3 * spread:.0f} ms",
                f"{1e3 * overhead:.0f} ms",
                f"{size / 1e6:.1f} MB",
                f"{2 * overhead / local * n_tokens / 1e6:.1f} million tokens",
                f"{model.loss_curve_[-1] / alone.loss_curve_[-1] - 1:+.0e}",
            )
