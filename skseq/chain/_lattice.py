"""Label paths as a graph of states: for longer histories, and for rarer questions."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from skseq._jit import Array, as_input
from skseq.chain import _lattice_kernels as kernels
from skseq.chain._lattice_kernels import LINEAR, LOG, MAX, SHRINK, SMALLEST
from skseq.chain._results import (
    NoPathError,
    Posterior,
    check_offsets,
    check_scores,
    check_weights,
    require_paths,
)


class Arcs(NamedTuple):
    """The shape of a lattice. Each state remembers the last label or two.

    Attributes
    ----------
    history : ndarray of shape (n_arcs, order + 1)
        Each arc's labels, oldest first, with n_labels for the boundary.
    source, target : ndarray of shape (n_arcs,)
        Its states. Arcs are sorted by target, and then by source.
    label : ndarray of shape (n_states,)
        Each state's newest label. The last two states are the start and the end.
    """

    history: Array
    source: Array
    target: Array
    label: Array

    @classmethod
    def build(cls, allowed: Array, order: int) -> "Arcs":
        """Lay out the steps that `allowed` permits; its last row and column are the boundary."""
        n = len(allowed) - 1
        steps = np.argwhere(allowed.T)[:, ::-1]  # sorted by the label entered
        steps = steps[(steps < n).any(axis=1)]
        if order == 1:
            target = np.where(steps[:, 1] < n, steps[:, 1], n + 1)
            return cls(steps, steps[:, 0], target, np.append(np.arange(n), [n, n]))
        states = steps[steps[:, 1] < n]
        start, end = len(states), len(states) + 1
        state_of = np.full(allowed.shape, end)
        state_of[tuple(states.T)] = np.arange(start)
        sources = np.vstack([states, [n, n]])
        source, label = np.nonzero(allowed[sources[:, 1]])
        history = np.column_stack([sources[source], label])
        target = state_of[history[:, 1], label]
        kept = np.flatnonzero((source < start) | (label < n))
        kept = kept[np.argsort(target[kept], kind="stable")]
        return cls(history[kept], source[kept], target[kept], np.append(states[:, 1], [n, n]))


class Lattice:
    """A distribution over the paths through a graph of states, given each token's scores.

    At token t, arc a scores ``constant[a] + scores[t, its label] + scores[t, extra[a]]``, without
    the last term where ``extra[a]`` is -1. An arc into the end state scores only its constant.
    The methods that `Chain` has too mean the same here. The others take one sequence, or
    several with `offsets`. All work in float64.
    """

    def __init__(self, arcs: Arcs, constant: Array, extra: Array | None = None) -> None:
        self.arcs, self.constant = arcs, constant
        self.extra = np.full(len(constant), -1) if extra is None else extra
        self.n_labels = int(arcs.label[-1])
        self.n_columns = max(self.n_labels, int(self.extra.max(initial=0)) + 1)
        check_scores("transitions", constant)
        self._peak = float(constant.max()) if (constant > -np.inf).any() else 0.0
        log_weight = constant * SHRINK - self._peak * SHRINK
        with np.errstate(over="ignore", under="ignore"):
            weight = np.exp(log_weight / SHRINK)
        self._mode = LOG if ((weight < SMALLEST) & (constant > -np.inf)).any() else LINEAR
        into = np.searchsorted(arcs.target, np.arange(len(arcs.label) + 1))
        self._graph = (
            *(as_input(array, np.uint32) for array in (into, arcs.source)),
            as_input(self.extra, np.int32),
            *(as_input(array, np.float64) for array in (log_weight, weight)),
            as_input(arcs.label, np.int64),
        )

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Lattice, (self.arcs, self.constant, self.extra)

    @property
    def lattice(self) -> "Lattice":
        """Itself, as a `Chain` gives its own."""
        return self

    def forward_backward(
        self,
        scores: Array,
        offsets: Array | None = None,
        weights: Array | None = None,
        count_pairs: bool = False,
        overwrite: bool = False,
    ) -> Posterior:
        """Sum over all paths. The marginals cover the extra columns, and the counts are by arc."""
        counts = np.zeros(len(self.constant) * count_pairs)
        log_z, marginals = self._posterior(scores, offsets, weights, counts=counts)
        return Posterior(log_z, marginals, counts if count_pairs else None)

    def viterbi(self, scores: Array, offsets: Array | None = None) -> Array:
        """Find each sequence's best path."""
        path = np.empty(len(scores), np.int32)
        for s, (low, high) in enumerate(pairwise(check_offsets(offsets, len(scores))[0])):
            try:
                path[low:high] = self._best_paths(scores[low:high], 1)[0][0]
            except NoPathError:
                raise NoPathError(s) from None
        return path

    def pair_marginals(self, scores: Array) -> Array:
        """Give P(label i at token t, label j at token t + 1) as ``[t, i, j]``."""
        pairs = np.zeros((max(len(scores) - 1, 0), self.n_labels, self.n_labels))
        require_paths(self._posterior(scores, pairs=pairs)[1], np.array([0, len(scores)]))
        return pairs

    def entropy(self, scores: Array, offsets: Array | None = None) -> Array:
        """Give the entropy of each sequence's distribution over paths, in nats."""
        offsets, lengths = check_offsets(offsets, len(scores))
        entropy = np.zeros(len(lengths))
        require_paths(self._posterior(scores, offsets, entropy=entropy)[1], offsets)
        return entropy

    def best_paths(self, scores: Array, n: int) -> tuple[Array, Array]:
        """Give up to n possible paths, best first, and their probabilities."""
        paths, regrets = self._best_paths(scores, n)
        if len(scores) == 0:
            return paths, np.ones(1)
        best, log_z = self._forward(scores, MAX)[0], self._forward(scores, self._mode)[0]
        return paths, np.exp(min(best - log_z, 0) / SHRINK - regrets)

    def sample(self, scores: Array, uniforms: Array) -> Array:
        """Draw one path for each row of `uniforms`, which has shape (n_samples, n_tokens)."""
        if uniforms.shape[1:] != (len(scores),):
            raise ValueError(f"uniforms must have {len(scores)} columns, got {uniforms.shape}")
        if len(scores) == 0:
            return np.zeros(uniforms.shape, np.int32)
        state = self._forward(scores, self._mode)[1:]
        return kernels.sample(self._graph, *state, as_input(uniforms, np.float64))

    def spans(
        self, scores: Array, types: Array, goes_on: Array, threshold: float | None
    ) -> list[tuple[int, int, int, float]]:
        """List (start, end, type, probability): on the best path, or all that reach `threshold`.

        `types` and `goes_on` are as `skseq.spans.span_rules` gives them.
        """
        if types.shape != (self.n_labels + 1,) or goes_on.shape != types.shape * 2:
            raise ValueError(f"types and goes_on must cover {self.n_labels} labels and a boundary")
        if len(scores) == 0:
            return []
        wanted = np.full((len(scores) + 1, 2), -1)
        if threshold is None:
            path = self.viterbi(scores)
            cuts = np.flatnonzero(np.r_[True, ~goes_on[path[:-1], path[1:]], True])
            wanted[cuts[1:]] = np.column_stack([cuts[:-1], types[path[cuts[:-1]]]])
        rules = as_input(types, np.int64), as_input(goes_on, bool), wanted, float(threshold or 0)
        return sorted(
            kernels.likely_spans(self._graph, *self._forward(scores, self._mode)[1:], *rules)
        )

    def _checked(self, scores: Array) -> Array:
        scores = as_input(scores, np.float64)
        if scores.ndim != 2 or scores.shape[1] < self.n_columns:
            raise ValueError(f"scores must have {self.n_columns} columns, got shape {scores.shape}")
        check_scores("scores", scores)
        return scores

    def _forward(self, scores: Array, mode: int) -> tuple[Any, ...]:
        state = kernels.forward(self._graph, self._checked(scores), self.n_columns, mode)
        if state[0] == -np.inf:
            raise NoPathError(0)
        return state

    def _best_paths(self, scores: Array, n: int) -> tuple[Array, Array]:
        if len(scores) == 0 or n < 1:
            return np.zeros((1, 0), np.int32), np.zeros(1)
        n = min(n, self.n_labels ** min(len(scores), 64))
        states, regrets = kernels.best_paths(self._graph, *self._forward(scores, MAX)[2:], n)
        return self.arcs.label[states], regrets

    def _posterior(
        self,
        scores: Array,
        offsets: Array | None = None,
        weights: Array | None = None,
        **out: Array,
    ) -> tuple[Array, Array]:
        scores = self._checked(scores)
        offsets, lengths = check_offsets(offsets, len(scores))
        log_z, marginals = np.zeros(len(lengths)), np.zeros(scores.shape)
        data = (scores, self.n_columns, self._mode, offsets, check_weights(weights, len(lengths)))
        results = {
            "counts": np.zeros(0),
            "pairs": np.zeros((0, 0, 0)),
            "entropy": np.zeros(0),
        } | out
        kernels.posterior(self._graph, *data, marginals, log_z, *results.values())
        with np.errstate(over="ignore"):
            return (
                log_z + (lengths + 1) * (lengths > 0) * (self._peak * SHRINK)
            ) / SHRINK, marginals
