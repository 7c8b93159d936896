"""Keeping long computations open to Ctrl-C, on which Python acts only between kernel calls."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

import numpy as np

from skseq._jit import Array
from skseq.learn._workers import run_into

Output = TypeVar("Output")

# About a tenth of a second.
MULTIPLICATIONS_PER_CALL = 1 << 27


def interruptible_chunks(order: Array, n_multiplications: float) -> list[Array]:
    """Cut the items of an epoch, which take so many multiplications in all, into short calls."""
    n_chunks = int(n_multiplications // MULTIPLICATIONS_PER_CALL) + 1
    return np.array_split(order, max(min(n_chunks, len(order)), 1))


def run_interruptibly(n_multiplications: float, function: Callable[[], Output]) -> Output:
    """Make a call that cannot be cut. A long one runs in a thread, which Ctrl-C abandons."""
    if n_multiplications < MULTIPLICATIONS_PER_CALL:
        return function()
    future: Future[Output] = Future()
    Thread(target=run_into, args=(future, function), daemon=True).start()
    return future.result()
