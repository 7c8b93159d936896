"""Labels chosen one after another, each by a softmax that sees the labels before it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from skseq._jit import (
    Array,
    aligned_empty,
    as_input,
    filled_bounds,
    inline,
    kernel,
    padded,
    padded_width,
)
from skseq._jit.vector import exp, fma, lanes, largest, load, maximum, splat, store, total
from skseq.chain._base import NoPathError, check_offsets, check_scores, require_paths


class LabelHistories(NamedTuple):
    """The label histories that a local softmax can see, as states. The last is the start.

    Attributes
    ----------
    history : ndarray of shape (n_states, order)
        Each state's labels, oldest first, with n_labels for the boundary.
    following : ndarray of shape (n_states, n_labels)
        The state after each label.
    """

    history: Array
    following: Array

    @classmethod
    def build(cls, allowed: Array, order: int) -> "LabelHistories":
        """Lay out the histories that `allowed` permits; its last row is the boundary."""
        n = len(allowed) - 1
        if order == 0:
            return cls(np.zeros((1, 0), np.int64), np.zeros((1, n), np.int32))
        if order == 1:
            following = np.broadcast_to(np.arange(n, dtype=np.int32), (n + 1, n))
            return cls(np.arange(n + 1)[:, None], following)
        history = np.vstack([np.argwhere(allowed[:, :-1]), [n, n]])
        numbers = np.zeros((n + 1, n), np.int32)
        numbers[allowed[:, :-1]] = np.arange(len(history) - 1)
        return cls(history, numbers[history[:, -1]])

    def find(self, history: Array) -> Array:
        """Give the state for each row of labels, which must be a history that can occur."""
        digits = (self.following.shape[1] + 1) ** np.arange(self.history.shape[1])[::-1]
        return np.searchsorted(self.history @ digits, history @ digits)


class LocalSoftmax:
    """The local distributions of a maximum-entropy Markov model.

    At token t in state s, label j has a probability in proportion to the exponential of
    ``scores[t, j] + table[s, j] + scores[t, extra[s, j]]``, without the last term where `extra`
    is -1 or empty. Only the labels in the mask `final` are chosen at a sequence's last token.
    Scores have the `dtype`, and rows padded with zeros.
    """

    def __init__(
        self,
        states: LabelHistories,
        table: Array,
        extra: Array,
        final: Array,
        dtype: DTypeLike = np.float64,
    ) -> None:
        self.states, self.table, self.final, self.dtype = states, table, final, np.dtype(dtype)
        self.extra, self.n_labels = as_input(extra, np.int32), table.shape[1]
        self.n_columns = max(self.n_labels, int(self.extra.max(initial=0)) + 1)
        self._table = padded(table, dtype, -np.inf)

    @classmethod
    def between(cls, pairs: Array) -> "LocalSoftmax":
        """Build from first-order scores, whose last row and column are the boundary."""
        n, allowed = len(pairs) - 1, pairs > -np.inf
        return cls(LabelHistories.build(allowed, 1), pairs[:, :n], np.zeros((0, n)), allowed[:n, n])

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return LocalSoftmax, (self.states, self.table, self.extra, self.final, self.dtype)

    def expect(
        self, scores: Array, offsets: Array, tokens: Array, states: Array, weights: Array
    ) -> tuple[float, Array, Array]:
        """Sum over weighted visits to (token, state): log Z, marginals and transition counts.

        The marginals are shaped like `scores`, and the counts like `table`.
        """
        scores = self._checked(scores, offsets)
        marginals = aligned_empty(len(scores), scores.shape[1], self.dtype)
        marginals[:] = 0
        counts = np.zeros(self._table.shape)
        tokens, states = as_input(tokens, np.int64), as_input(states, np.int64)
        weights = as_input(weights, np.float64)
        log_z = _expect(scores, self._table, self.extra, tokens, states, weights, marginals, counts)
        return log_z, marginals, counts[:, : self.n_labels]

    def log_normalisers(self, scores: Array, offsets: Array) -> Array:
        """Give log Z for every token and state; +inf for a state that allows no label."""
        log_z = np.empty((len(scores), len(self.table)))
        _log_normalisers(self._checked(scores, offsets), self._table, self.extra, log_z)
        return log_z

    @property
    def state_columns(self) -> slice:
        """The columns of `normalised` that score being in each state but the start."""
        first = self.n_labels if self.states.history.shape[1] == 2 else 0
        return slice(first, first + len(self.table) - 1)

    def normalised(self, scores: Array, offsets: Array) -> Array:
        """Give scores under which a path's sum is its log probability.

        A softmax's log Z depends on the state alone, so it is charged for entering that state, one
        token earlier. That leaves an ordinary chain, with a column for each pair at order 2.
        """
        log_z, bounds = self.log_normalisers(scores, offsets), filled_bounds(offsets)
        width = max(scores.shape[1], padded_width(self.state_columns.stop, self.dtype))
        result = np.zeros((len(scores), width), self.dtype)
        result[:, : scores.shape[1]] = scores
        result[bounds[:-1], : self.n_labels] -= log_z[bounds[:-1], -1:]
        log_z[bounds[:-1]] = 0
        result[:-1, self.state_columns] -= log_z[1:, :-1]
        return result

    def greedy(self, scores: Array, offsets: Array) -> Array:
        """Take the likeliest label at each token, of those that leave a way to the end."""
        scores, path = self._checked(scores, offsets), np.empty(len(scores), np.int32)
        following = as_input(self.states.following, np.int32)
        failed = _greedy(
            scores, as_input(offsets, np.int64), self._table, self.extra, following, path
        )
        if failed >= 0:
            raise NoPathError(failed)
        return path

    def filter(self, scores: Array, offsets: Array) -> Array:
        """Give each label's probability at each token, in sequences that may go on."""
        scores = self._checked(scores, offsets, sequences_end=False)
        following = as_input(self.states.following, np.int32)
        filtered = np.zeros((len(scores), self.n_labels))
        _filter(scores, as_input(offsets, np.int64), self._table, self.extra, following, filtered)
        require_paths(filtered, offsets)
        return filtered

    def _checked(self, scores: Array, offsets: Array, sequences_end: bool = True) -> Array:
        offsets, _ = check_offsets(offsets, len(scores))
        if scores.ndim != 2 or scores.shape[1] < padded_width(self.n_columns, self.dtype):
            raise ValueError(f"scores must be {self.n_columns} padded columns, got {scores.shape}")
        check_scores("scores", scores)
        if sequences_end and not self.final.all():
            scores = scores.copy()
            scores[np.ix_(filled_bounds(offsets)[1:] - 1, np.flatnonzero(~self.final))] = -np.inf
        return as_input(scores, self.dtype)


def softmax(scores: Array) -> tuple[Array, Array]:
    """Give each row's log Z and its probabilities; -inf and zeros if all its scores are -inf."""
    check_scores("scores", scores)
    rows, log_z = padded(scores, np.float64, -np.inf), np.empty(len(scores))
    _softmax(rows, log_z)
    return log_z, rows[:, : scores.shape[1]]


@inline
def _score(scores: Array, t: int, table: Array, extra: Array, state: int, row: Array) -> None:
    for j in range(0, table.shape[1], lanes(table)):
        store(row, 0, j, load(scores, t, j) + load(table, state, j))
    if len(extra):
        for j in range(extra.shape[1]):
            if extra[state, j] >= 0:
                row[0, j] += scores[t, extra[state, j]]


@inline
def _exponentiate(row: Array) -> tuple[float, float]:
    """Take the peak out of a row and exponentiate it; give the peak and the sum."""
    top, mass = splat(row, -np.inf), splat(row, 0)
    for j in range(0, row.shape[1], lanes(row)):
        top = maximum(top, load(row, 0, j))
    peak = largest(top)
    if peak > -np.inf:
        for j in range(0, row.shape[1], lanes(row)):
            value = exp(load(row, 0, j) - peak)
            store(row, 0, j, value)
            mass = mass + value
    return np.float64(peak), np.float64(total(mass))


@kernel
def _softmax(rows: Array, log_z: Array) -> None:
    for t in range(len(rows)):
        peak, mass = _exponentiate(rows[t : t + 1])
        log_z[t] = peak + math.log(mass)
        for j in range(0, rows.shape[1], lanes(rows)):
            store(rows, t, j, load(rows, t, j) * (1 / mass) if mass else splat(rows, 0))


@kernel
def _expect(
    scores: Array,
    table: Array,
    extra: Array,
    tokens: Array,
    states: Array,
    weights: Array,
    marginals: Array,
    counts: Array,
) -> float:
    row, log_z = np.empty((1, table.shape[1]), table.dtype), 0.0
    for i in range(len(tokens)):
        t, state = tokens[i], states[i]
        _score(scores, t, table, extra, state, row)
        peak, mass = _exponentiate(row)
        log_z += weights[i] * (peak + math.log(mass))
        if mass == 0:
            continue
        share = weights[i] / mass
        for j in range(0, row.shape[1], lanes(row)):
            store(marginals, t, j, fma(load(row, 0, j), share, load(marginals, t, j)))
        for j in range(row.shape[1]):
            counts[state, j] += share * row[0, j]
        if len(extra):
            for j in range(extra.shape[1]):
                if extra[state, j] >= 0:
                    marginals[t, extra[state, j]] += share * row[0, j]
    return log_z


@kernel
def _log_normalisers(scores: Array, table: Array, extra: Array, log_z: Array) -> None:
    row = np.empty((1, table.shape[1]), table.dtype)
    for t in range(len(scores)):
        for state in range(len(table)):
            _score(scores, t, table, extra, state, row)
            peak, mass = _exponentiate(row)
            log_z[t, state] = peak + math.log(mass) if mass > 0 else np.inf


@kernel
def _filter(
    scores: Array, offsets: Array, table: Array, extra: Array, following: Array, filtered: Array
) -> None:
    """Carry the states' distribution forward. A sequence that has no path is left all zeros."""
    row = np.empty((1, table.shape[1]), table.dtype)
    for s in range(len(offsets) - 1):
        before = np.zeros(len(table))
        before[-1] = 1.0
        for t in range(offsets[s], offsets[s + 1]):
            after = np.zeros(len(table))
            for state in range(len(table)):
                if before[state] == 0:
                    continue
                _score(scores, t, table, extra, state, row)
                _, mass = _exponentiate(row)
                if mass == 0:
                    continue
                for j in range(filtered.shape[1]):
                    probability = before[state] * row[0, j] / mass
                    filtered[t, j] += probability
                    after[following[state, j]] += probability
            remaining = after.sum()  # below 1 if a state allows no label after it
            if remaining == 0:
                filtered[offsets[s] : t] = 0
                break
            filtered[t] /= remaining
            before = after / remaining


@inline
def _best_choice(row: Array, following: Array, viable: Array, any_will_do: bool) -> int:
    best, top = -1, -np.inf
    for j in range(len(following)):
        if row[0, j] > top and viable[following[j]]:
            best, top = j, row[0, j]
            if any_will_do:
                break
    return best


@kernel
def _greedy(
    scores: Array, offsets: Array, table: Array, extra: Array, following: Array, path: Array
) -> int:
    """Fill `path`; give the first sequence that has none, or -1."""
    row = np.empty((1, table.shape[1]), table.dtype)
    for s in range(len(offsets) - 1):
        low, length = offsets[s], offsets[s + 1] - offsets[s]
        viable = np.ones((length, len(table)), np.bool_)  # whether the end can follow, after t
        for t in range(length - 1, 0, -1):
            for state in range(len(table)):
                _score(scores, low + t, table, extra, state, row)
                best = _best_choice(row, following[state], viable[t], np.bool_(True))
                viable[t - 1, state] = best >= 0
        state = len(table) - 1
        for t in range(length):
            _score(scores, low + t, table, extra, state, row)
            path[low + t] = _best_choice(row, following[state], viable[t], np.bool_(False))
            if path[low + t] < 0:
                return s
            state = following[state, path[low + t]]
    return -1
