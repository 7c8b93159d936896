"""What an iterative fit tells its user: a progress bar, and that it did not converge."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from tqdm.auto import tqdm

from skseq._calls import warn


def is_verbose(verbose: object) -> bool:
    """Check and read that parameter."""
    if not isinstance(verbose, Integral | np.bool_ | None):
        raise TypeError(f"verbose must be True or False, got {verbose!r}")
    return bool(verbose)


@contextmanager
def progress_bar(name: str, verbose: bool) -> Iterator[Callable[[float], bool]]:
    """Give a function to call with each iteration's loss. It gives False, for do not stop."""
    if not is_verbose(verbose):
        yield lambda loss: False
        return
    with tqdm(desc=name) as bar:

        def report(loss: float) -> bool:
            bar.set_postfix_str(f"loss={loss:.7g}", refresh=False)
            bar.update()
            return False

        yield report


def warn_unconverged(estimator: object, n_iter: int, max_iter: int) -> None:
    """Warn the caller of `fit`. A fit that stopped before `max_iter` ran out of precision."""
    name, advice = type(estimator).__name__, "max_iter" if n_iter >= max_iter else "c2"
    warn(
        f"{name} did not converge in {n_iter} iterations; raise {advice} or tol", ConvergenceWarning
    )
