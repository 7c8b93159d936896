"""Forward-backward on one long sequence in overlapping windows, which threads can share.

Evidence fades with distance in a chain whose transitions are all possible. If it fades fully within
half of each overlap, then the windows' log Z and counts, less those of the overlaps alone, are the
whole sequence's. That is checked at the middle of every overlap: there the window before it, the
window after it and the overlap alone must give the same marginals. If not, the sequence is done
whole, so the result is exact either way.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from skseq._jit import Array
from skseq.chain._chain import Chain
from skseq.chain._scored import ScoredSequences, Summary

# Like the built-in `map`, perhaps on threads.
Map: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

# A window has about this many scores, and reaches so many tokens into each of its neighbours.
_WINDOW_CELLS, _MARGIN = 1 << 17, 256
_MIN_WINDOW, _MAX_WIDTH = 8192, 128

# A less likely transition could carry an error that is too small to see at the overlap.
_MAX_SCORE_RANGE = 100.0


def suits_windows(chain: Chain, lengths: Array) -> Array:
    """Mark the sequences that are long enough for several windows, if the chain suits those."""
    return (lengths >= 4 * _window_size(chain)) & (chain.width <= _MAX_WIDTH)


def _window_size(chain: Chain) -> int:
    return max(_WINDOW_CELLS // chain.width, _MIN_WINDOW)


class _Window(NamedTuple):
    """A window's share of the results, and its marginals where it meets its neighbours."""

    log_z: float
    counts: Array
    summary: Any
    at_low: Array
    at_high: Array
    of_overlap: Array


class WindowedChain:
    """The windows of the one sequence in `whole`, whose scores can be had for any range."""

    def __init__(self, chain: Chain, whole: ScoredSequences, map_windows: Map) -> None:
        self._chain, self._whole, self._map = chain, whole, map_windows
        self._inner = Chain(chain.transitions)

    def expectations(
        self, weights: Array, summarise: Callable[[int, int, Array], Summary]
    ) -> tuple[Array, Array, list[Summary]]:
        """Do as `ScoredSequences.expectations`."""
        whole = self._whole
        if not np.ptp(np.maximum(self._chain.transitions, -1e300)) < _MAX_SCORE_RANGE:
            return whole.expectations(weights, summarise)
        n_windows = 2 * ((whole.high - whole.low) // (2 * _window_size(self._chain)))
        cuts = np.linspace(whole.low, whole.high, n_windows + 1).astype(int).tolist()
        windows: list[_Window] = []
        for window in self._map(partial(self._window, weights, summarise), pairwise(cuts)):
            if window is None or (windows and not _agree(windows[-1], window)):
                return whole.expectations(weights, summarise)
            windows.append(window)
        log_z = np.array([sum(window.log_z for window in windows)])
        counts = np.maximum(np.sum([window.counts for window in windows], axis=0), 0)
        return log_z, counts, [window.summary for window in windows]

    def _window(
        self, weights: Array, summarise: Callable[[int, int, Array], Any], core: tuple[int, int]
    ) -> _Window | None:
        """Do the window around some tokens, less its overlap with the next. None if impossible."""
        low, high = core
        n, is_first, is_last = (
            self._chain.n_labels,
            low == self._whole.low,
            high == self._whole.high,
        )
        first, last = low - _MARGIN * (not is_first), high + _MARGIN * (not is_last)
        scores = np.require(self._whole.scores_between(first, last), requirements="W")
        log_z, counts, of_overlap = 0.0, np.zeros((n + 1, n + 1)), np.empty(0)
        if not is_last:
            overlap = self._inner.forward_backward(scores[-2 * _MARGIN :], None, weights, True)
            log_z, of_overlap = -overlap.log_z[0], overlap.marginals[_MARGIN, :n]
            counts[:n, :n] -= np.asarray(overlap.pair_counts)
        scores[0, :n] += self._chain.start if is_first else 0
        scores[-1, :n] += self._chain.stop if is_last else 0
        posterior = self._inner.forward_backward(scores, None, weights, True, overwrite=True)
        if posterior.log_z[0] == -np.inf:
            return None
        marginals = posterior.marginals[:, :n]
        counts[:n, :n] += np.asarray(posterior.pair_counts)
        counts[n, :n], counts[:n, n] = marginals[0] * is_first, marginals[-1] * is_last
        at_low, at_high = marginals[[low - first, -1 if is_last else high - first]]
        summary = summarise(low, high, marginals[low - first : high - first])
        return _Window(log_z + posterior.log_z[0], counts, summary, at_low, at_high, of_overlap)


def _agree(before: _Window, after: _Window) -> bool:
    errors = np.abs([before.at_high, after.at_low] - before.of_overlap)
    return bool((errors <= 1e-11 * before.of_overlap).all())
