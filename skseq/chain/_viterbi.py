"""Viterbi's algorithm on padded rows of scores."""

import numpy as np

from skseq._jit import Array, inline, kernel, padded
from skseq._jit.vector import cell, fma, lanes, largest, load, maximum, splat, store


def viterbi_tables(table: Array) -> tuple[Array, Array]:
    """Give `leaving` and `arriving`, from scores whose last row and column are the boundary."""
    leaving = np.vstack([table[:, :-1], np.zeros(len(table) - 1)])
    return padded(leaving, np.float64, -np.inf), np.array(table[:-1].T, np.float64, order="C")


@inline
def _best_before(best: Array, t: int, arrival: Array, row: int) -> int:
    """Give the first i that maximises ``best[t, i] + arrival[row, i]``."""
    winner, top = 0, -np.inf
    for i in range(arrival.shape[1]):
        score = cell(best, t, i) + cell(arrival, row, i)
        if score > top:
            winner, top = i, score
    return winner


@kernel
def viterbi(
    scores: Array,
    offsets: Array,
    leaving: Array,
    arriving: Array,
    ends: Array,
    sources: Array,
    shrink: float,
    path: Array,
) -> int:
    """Fill `path` with the best labels; give the first sequence that has no path, or -1.

    ``leaving[i, j]`` scores i -> j. Its next row holds the start scores, its last row zeros, and
    its padding -inf. ``arriving[j, i]`` scores i -> j, and its last row holds the stop scores.
    Both are already multiplied by `shrink`, a power of two that keeps sums from overflowing.
    `ends` and `sources` are the `RowLists` of the possible transitions.
    """
    n_labels, width, step = arriving.shape[1], scores.shape[1], lanes(scores)
    longest = 0
    for s in range(len(offsets) - 1):
        longest = max(longest, offsets[s + 1] - offsets[s])
    best = np.empty((longest, width))  # best[t, j]: score of the best path that ends in j at t

    for s in range(len(offsets) - 1):
        low, length = offsets[s], offsets[s + 1] - offsets[s]
        for t in range(length):
            # Peaks are taken out, so that one huge score does not absorb the small ones.
            top = splat(scores, -np.inf)
            for j in range(0, width, step):
                top = maximum(top, load(scores, low + t, j) + load(leaving, n_labels + 1, j))
            peak = largest(top) * shrink
            top = splat(scores, -np.inf)
            for j in range(0, width, step):
                if t == 0:
                    even = odd = load(leaving, n_labels, j)
                else:  # two running maxima, so that neither waits for the other
                    even = odd = splat(scores, -np.inf)
                    first, last = np.int64(ends[j // step]), np.int64(ends[j // step + 1])
                    for place in range(first, last, 2):
                        other = np.uint64(place + (place + 1 < last))
                        i, k = sources[np.uint64(place)], sources[other]
                        even = maximum(even, load(leaving, i, j) + cell(best, t - 1, i))
                        odd = maximum(odd, load(leaving, k, j) + cell(best, t - 1, k))
                reached = maximum(even, odd) + fma(load(scores, low + t, j), shrink, -peak)
                store(best, t, j, reached)
                top = maximum(top, reached)
            if not (peak > -np.inf and largest(top) > -np.inf):
                return s
            for j in range(0, width, step):
                store(best, t, j, load(best, t, j) - largest(top))

        # No back pointers: finding one predecessor a token again is cheaper than keeping all.
        label = n_labels
        for t in range(length - 1, -1, -1):
            after, label = label, _best_before(best, t, arriving, label)
            if best[t, label] + arriving[after, label] == -np.inf:
                return s
            path[low + t] = label
    return -1
