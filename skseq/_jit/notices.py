"""Telling the user why a first call is slow."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

MESSAGE = "compiling kernels, which takes some seconds; they are then cached"

# A plain list, not a context variable, because a fit's threads compile too.
_listeners: list[Callable[[], None]] = []


@contextmanager
def announcing_compilation(write: Callable[[str], object]) -> Iterator[None]:
    """Write one message if a kernel has to be compiled inside this block."""
    pending = [MESSAGE]

    def listener() -> None:
        if pending:
            write(pending.pop())

    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def announce() -> None:
    """Tell the outermost listener, if there is one, that a kernel is about to be compiled."""
    for listener in _listeners[:1]:
        listener()
