"""A lock between processes that only saves work, so it may always be given up."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

# Several times as long as the largest kernel takes to compile.
PATIENCE_SECONDS = 30.0
_POLL_SECONDS = 0.05


@contextmanager
def advisory_lock(path: Path) -> Iterator[None]:
    """Wait for the process that holds the lock, but go on without it rather than fail or hang.

    The system releases the lock of a process that dies. Windows gets no lock.
    """
    with ExitStack() as stack:
        if sys.platform != "win32":
            with suppress(OSError):  # such as a file system without locks
                file = stack.enter_context(path.open("ab"))
                if _acquire(file):
                    stack.callback(_release, file, path)
        yield


def _acquire(file: IO[bytes]) -> bool:
    import fcntl

    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        time.sleep(_POLL_SECONDS)
    return False


def _release(file: IO[bytes], path: Path) -> None:
    import fcntl

    with suppress(OSError):
        path.unlink()
    with suppress(OSError):
        fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough if a forked child shares the file
