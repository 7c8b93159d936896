"""Blocks of data, and the threads that work on them.

Blocks are cut by the data alone and their results are used in order, so nothing depends on the
number of threads.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from numbers import Integral
from typing import Self, TypeVar

import numpy as np
from joblib import cpu_count
from joblib.parallel import get_active_backend

from skseq._jit import Array

Item = TypeVar("Item")
Output = TypeVar("Output")

# The mean size of a block, in tokens and in scores. The first block is half as large again.
BLOCK_TOKENS = 24_000
BLOCK_CELLS = 1 << 20


def cut_blocks(offsets: Array, n_labels: int) -> list[tuple[int, int]]:
    """Cut sequences into ranges, with a bounded number of tokens and of scores in each."""
    n_blocks = 1 + int(offsets[-1]) // min(BLOCK_TOKENS, BLOCK_CELLS // n_labels + 1)
    if n_blocks == 1:
        return [(0, len(offsets) - 1)]
    # Blocks shrink toward the end, so that no thread waits long for the last one.
    fractions = 1 - np.linspace(1, 0, n_blocks + 1, endpoint=False) ** 1.5
    cuts = np.searchsorted(offsets, fractions * offsets[-1])
    return list(pairwise(sorted({*cuts.tolist(), len(offsets) - 1})))


def check_n_jobs(n_jobs: object) -> None:
    """Check that parameter."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0, got {n_jobs!r}")


def run_into(future: Future[Output], function: Callable[[], Output]) -> None:
    """Call a function in this thread, and put its result or its error in a future."""
    try:
        future.set_result(function())
    except Exception as error:
        future.set_exception(error)


class Workers:
    """A context with `n_jobs` threads: None is one, -1 is one a core, -2 one fewer, and so on."""

    def __init__(self, n_jobs: int | None = None) -> None:
        check_n_jobs(n_jobs)
        n_jobs = int(n_jobs or 1)
        self.n_threads = n_jobs if n_jobs > 0 else max(cpu_count() + 1 + n_jobs, 1)
        if self.n_threads > 1 and get_active_backend()[0].nesting_level:
            # In a parallel search. joblib tells its processes their share of the cores.
            self.n_threads = min(self.n_threads, int(os.environ.get("NUMBA_NUM_THREADS", 1)))
        # The caller is one of them. As one more, it would keep displacing the others from cores.
        self._pool = ThreadPoolExecutor(self.n_threads - 1) if self.n_threads > 1 else None
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._is_closed = True
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def check_cancelled(self) -> None:
        """Abandon a long item if the caller has left the context, as after Ctrl-C."""
        if self._is_closed:
            raise CancelledError

    def map(self, function: Callable[[Item], Output], items: Iterable[Item]) -> Iterator[Output]:
        """Give the results in order. Only a few are computed ahead, which bounds their memory."""
        items = list(items)
        if self._pool is None or len(items) == 1:
            return map(function, items)
        return self._map_on_threads(self._pool, function, items)

    def _map_on_threads(
        self, pool: ThreadPoolExecutor, function: Callable[[Item], Output], items: list[Item]
    ) -> Iterator[Output]:
        futures: dict[int, Future[Output]] = {}
        for i in range(len(items)):
            for k in range(i + len(futures), min(i + 3 * self.n_threads, len(items))):
                futures[k] = pool.submit(function, items[k])
            for k in futures:  # rather than wait, take over what no thread has started
                if futures[i].done():
                    break
                if futures[k].cancel():
                    futures[k] = Future()  # an error is raised in its turn, as on one thread
                    run_into(futures[k], partial(function, items[k]))
            yield futures.pop(i).result()

    def for_ranges(self, function: Callable[[int, int], object], size: int, min_size: int) -> None:
        """Cut ``range(size)`` among the threads, and call ``function(low, high)`` on each part."""
        n_ranges = min(self.n_threads, size // min_size)
        if n_ranges <= 1:
            function(0, size)
            return
        first, *rest = pairwise(size * i // n_ranges for i in range(n_ranges + 1))
        futures = [self._pool.submit(function, *bounds) for bounds in rest] if self._pool else []
        function(*first)
        for future in futures:
            future.result()
