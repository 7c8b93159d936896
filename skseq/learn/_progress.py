"""The progress bar of iterative fits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm.auto import tqdm


@contextmanager
def progress_bar(name: str, verbose: bool) -> Iterator[Callable[[float], None]]:
    """Give a function to call with each iteration's loss. There is no total: fits stop early."""
    if not verbose:
        yield lambda loss: None
        return
    with tqdm(desc=name) as bar:

        def report(loss: float) -> None:
            bar.set_postfix_str(f"loss={loss:.7g}", refresh=False)
            bar.update()

        yield report
