"""Compare a pass of the CRF with the least time that its arithmetic and its bytes could take."""

import statistics
from unittest.mock import patch

import numpy as np
from common import NAMES, ours, row, seconds, table, workloads
from threadpoolctl import threadpool_limits

from skseq.linear import LogLinearLoss


def machine():
    """Give float32 multiply-adds a second by BLAS, and bytes a second by a copy of 32 MB."""
    square, block = np.ones((1500, 1500), np.float32), np.ones((2, 1 << 24), np.uint8)
    with threadpool_limits(1):
        product = min(seconds(np.matmul, square, square) for _ in range(9))
    return 1500**3 / product, block.size / min(seconds(np.copyto, *block) for _ in range(30))


def work_of(loss):
    """Count a pass's useful multiply-adds, those with padding, and the bytes that it streams."""
    n, useful, padded, n_bytes = loss.index.structure.n_labels, 0, 0, 12 * loss.index.size
    for block in (labelled.features for labelled in loss.blocks):
        n_rows = 3 * n * block._n_tokens + 2 * len(block._reads.rows)
        useful += n * n_rows + 2 * block._n_item_weights
        padded += block._width * n_rows + 2 * block._n_item_weights
        # Indices are read on the way there and back. Scores are written, read, written and read.
        n_bytes += 2 * sum(array.nbytes for array in (*block._items, *block._reads))
        n_bytes += 16 * block._n_tokens * block._width + (8 + 4 + 4 + 16) * block._n_item_weights
    return useful, padded, n_bytes


if __name__ == "__main__":
    flops, bandwidth = machine()
    print(f"{flops / 1e9:.0f} billion multiply-adds and {bandwidth / 1e9:.0f} GB a second")
    table(
        "workload", "a pass", "arithmetic: useful; with padding", "traffic", "over the larger limit"
    )
    for name in NAMES:
        with patch.object(
            LogLinearLoss, "loss_gradient", autospec=True, side_effect=LogLinearLoss.loss_gradient
        ) as spy:
            ours().fit(*workloads.load(name))
        loss, x, gradient, _ = spy.call_args.args
        a_pass = statistics.median(
            seconds(loss.loss_gradient, x, gradient, False) for _ in range(21)
        )
        useful, padded, n_bytes = work_of(loss)
        row(
            name,
            f"{1e3 * a_pass:.0f} ms",
            f"{1e3 * useful / flops:.1f} ms; {1e3 * padded / flops:.1f} ms",
            f"{n_bytes / 1e6:.0f} MB, {1e3 * n_bytes / bandwidth:.1f} ms",
            f"{a_pass / max(padded / flops, n_bytes / bandwidth):.1f}x",
        )
