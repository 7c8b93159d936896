"""Blocks of data, and the threads that work on them.

Blocks are cut by the data alone and their results are used in order, so nothing depends on the
number of threads.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from numbers import Integral
from typing import Self, TypeVar

import numpy as np
from joblib import cpu_count

from skseq._jit import Array

Item = TypeVar("Item")
Output = TypeVar("Output")

# The mean size of a block. The first is half as large again.
BLOCK_TOKENS = 24_000
BLOCK_CELLS = 1 << 20


def cut_blocks(offsets: Array, n_labels: int) -> list[tuple[int, int]]:
    """Cut sequences into ranges, with a bounded number of tokens and of scores in each."""
    n_blocks = 1 + int(offsets[-1]) // min(BLOCK_TOKENS, BLOCK_CELLS // n_labels + 1)
    if n_blocks == 1:
        return [(0, len(offsets) - 1)]
    # Blocks shrink toward the end, so that no thread waits long for the last one.
    shares = 1 - np.linspace(1, 0, n_blocks + 1, endpoint=False) ** 1.5
    cuts = np.searchsorted(offsets, shares * offsets[-1])
    return list(pairwise(sorted({*cuts.tolist(), len(offsets) - 1})))


class Workers:
    """A context with `n_jobs` threads: None is one, -1 is one a core, -2 one fewer, and so on."""

    def __init__(self, n_jobs: int | None = None) -> None:
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ValueError(f"n_jobs must be None or an integer other than 0, got {n_jobs!r}")
        n_jobs = int(n_jobs or 1)
        self.n_threads = n_jobs if n_jobs > 0 else max(cpu_count() + 1 + n_jobs, 1)
        # The caller is one of them. As one more, it would keep displacing the others from cores.
        self._pool = ThreadPoolExecutor(self.n_threads - 1) if self.n_threads > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def map(self, function: Callable[[Item], Output], items: Iterable[Item]) -> Iterator[Output]:
        """Yield the results in order. Only a few are made ahead, which bounds their memory."""
        items = list(items)
        if self._pool is None or len(items) == 1:
            yield from map(function, items)
            return
        futures: dict[int, Future[Output]] = {}
        for i in range(len(items)):
            for k in range(i + len(futures), min(i + 3 * self.n_threads, len(items))):
                futures[k] = self._pool.submit(function, items[k])
            for k in futures:  # rather than wait, take over what no thread has started
                if futures[i].done():
                    break
                if futures[k].cancel():
                    futures[k] = Future()
                    try:
                        futures[k].set_result(function(items[k]))
                    except Exception as error:  # raised in its turn, as on one thread
                        futures[k].set_exception(error)
            yield futures.pop(i).result()

    def share(self, function: Callable[[int, int], object], size: int, least: int) -> None:
        """Call ``function(low, high)`` on ranges of at least `least` that cover ``range(size)``."""
        n_ranges = max(min(self.n_threads, size // least), 1)
        first, *rest = pairwise(size * i // n_ranges for i in range(n_ranges + 1))
        futures = [self._pool.submit(function, *bounds) for bounds in rest] if self._pool else []
        function(*first)
        for future in futures:
            future.result()
