"""Label paths as a graph of states: for second order, edge features, n-best and samples."""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skseq._jit import Array, as_input
from skseq.chain import _lattice_kernels as kernels
from skseq.chain._base import (
    NoPathError,
    Posterior,
    check_offsets,
    check_scores,
    check_weights,
    require_paths,
)
from skseq.chain._lattice_kernels import LINEAR, LOG, MAX, OVERFLOW_SCALE, SMALLEST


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
        """Lay out the transitions in `allowed`, whose last row and column are the boundary."""
        n = len(allowed) - 1
        pairs = np.argwhere(allowed.T)[:, ::-1]  # sorted by the label entered
        pairs = pairs[(pairs < n).any(axis=1)]
        if order == 1:
            target = np.where(pairs[:, 1] < n, pairs[:, 1], n + 1)
            return cls(pairs, pairs[:, 0], target, np.append(np.arange(n), [n, n]))
        states = pairs[pairs[:, 1] < n]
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


class _ForwardPass(NamedTuple):
    """The result of `kernels.forward`."""

    log_z: float
    mode: int
    alpha: Array
    factors: Array


class Lattice:
    """A distribution over the paths through a graph of states, given each token's scores.

    At token t, arc a scores ``constant[a] + scores[t, its label] + scores[t, extra[a]]``, without
    the last term where ``extra[a]`` is -1. An arc into the end state scores only its constant.
    Of the other arcs, either all have an extra column or none has.
    `PathDistribution` describes the methods. All work in float64.
    """

    allows_all_paths = False  # since a token's scores may rule out an arc

    def __init__(self, arcs: Arcs, constant: Array, extra: Array | None = None) -> None:
        self.arcs, self.constant = arcs, constant
        self.extra = np.full(len(constant), -1) if extra is None else extra
        self.n_labels = int(arcs.label[-1])
        self.n_columns = max(self.n_labels, int(self.extra.max(initial=0)) + 1)
        check_scores("transitions", constant)
        self._peak = float(constant.max()) if (constant > -np.inf).any() else 0.0
        log_weight = constant * OVERFLOW_SCALE - self._peak * OVERFLOW_SCALE
        with np.errstate(over="ignore", under="ignore"):
            weight = np.exp(log_weight / OVERFLOW_SCALE)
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

    @cached_property
    def support(self) -> "Lattice":
        """The same possible paths, with the constant 0 for every arc that is possible."""
        return Lattice(self.arcs, np.where(self.constant > -np.inf, 0.0, -np.inf), self.extra)

    def forward_backward(
        self,
        scores: Array,
        offsets: Array | None = None,
        weights: Array | None = None,
        count_pairs: bool = False,
        overwrite: bool = False,
    ) -> Posterior:
        """Sum over all paths. The marginals cover the extra columns, and the counts are by arc."""
        counts = np.zeros(len(self.constant) if count_pairs else 0)
        log_z, marginals = self._posterior(scores, offsets, weights, counts=counts)
        return Posterior(log_z, marginals, counts if count_pairs else None)

    def count_transitions(self, posterior: Posterior, offsets: Array) -> Array:
        """Give each arc's expected count, from a posterior made with `count_pairs`."""
        assert posterior.pair_counts is not None
        return posterior.pair_counts

    def viterbi(self, scores: Array, offsets: Array | None = None) -> Array:
        """Find each sequence's best path."""
        path = np.empty(len(scores), np.int32)
        for s, (low, high) in enumerate(pairwise(check_offsets(offsets, len(scores))[0])):
            try:
                paths, _ = self._best_paths(scores[low:high], 1)
            except NoPathError:
                raise NoPathError(s) from None
            path[low:high] = paths[0]
        return path

    def filter(self, scores: Array, offsets: Array | None = None) -> Array:
        """Give each label's probability at each token, given only the tokens up to it."""
        filtered = np.empty((len(scores), self.n_labels))
        lattice, labels = self._open_ended, np.eye(self.n_labels)[self.arcs.label[:-2]]
        for s, (low, high) in enumerate(pairwise(check_offsets(offsets, len(scores))[0])):
            if low == high:
                continue
            try:
                forward = lattice._forward(scores[low:high], lattice._mode)
            except NoPathError:
                raise NoPathError(s) from None
            alpha = forward.alpha[1:, :-2]
            if forward.mode != LINEAR:
                with np.errstate(over="ignore", under="ignore"):
                    alpha = np.exp(alpha / OVERFLOW_SCALE)
            filtered[low:high] = alpha @ labels / alpha.sum(axis=1, keepdims=True)
        return filtered

    @cached_property
    def _open_ended(self) -> "Lattice":
        """The same lattice, but every state may end a path, and at no cost."""
        history, source, target, label = self.arcs
        end = len(label) - 1
        kept = target != end
        endings = np.full((end, history.shape[1]), self.n_labels)
        arcs = Arcs(
            np.vstack([history[kept], endings]),
            np.append(source[kept], np.arange(end)),
            np.append(target[kept], np.full(end, end)),
            label,
        )
        constant = np.append(self.constant[kept], np.zeros(end))
        return Lattice(arcs, constant, np.append(self.extra[kept], np.full(end, -1)))

    def pair_marginals(self, scores: Array) -> Array:
        """Give P(label i at token t, label j at token t + 1) as ``[t, i, j]``."""
        pairs = np.zeros((max(len(scores) - 1, 0), self.n_labels, self.n_labels))
        _, marginals = self._posterior(scores, pairs=pairs)
        require_paths(marginals, np.array([0, len(scores)]))
        return pairs

    def entropy(self, scores: Array, offsets: Array | None = None) -> Array:
        """Give the entropy of each sequence's distribution over paths, in nats."""
        offsets, lengths = check_offsets(offsets, len(scores))
        entropy = np.zeros(len(lengths))
        _, marginals = self._posterior(scores, offsets, entropy=entropy)
        require_paths(marginals, offsets)
        return entropy

    def best_paths(self, scores: Array, n: int) -> tuple[Array, Array]:
        """Give up to n possible paths, best first, and their probabilities."""
        paths, score_gaps = self._best_paths(scores, n)
        if len(scores) == 0:
            return paths, np.ones(1)
        best = self._forward(scores, MAX).log_z
        log_z = self._forward(scores, self._mode).log_z
        return paths, np.exp(min(best - log_z, 0) / OVERFLOW_SCALE - score_gaps)

    def sample(self, scores: Array, uniforms: Array) -> Array:
        """Draw one path for each row of `uniforms`, which has shape (n_samples, n_tokens)."""
        if uniforms.shape[1:] != (len(scores),):
            raise ValueError(f"uniforms must have {len(scores)} columns, got {uniforms.shape}")
        if len(scores) == 0:
            return np.zeros(uniforms.shape, np.int32)
        _, mode, alpha, factors = self._forward(scores, self._mode)
        return kernels.sample(self._graph, mode, alpha, factors, as_input(uniforms, np.float64))

    def spans(
        self,
        scores: Array,
        types: Array,
        continues: Array,
        threshold: float | None,
        path: Array | None = None,
    ) -> list[tuple[int, int, int, float]]:
        """List (start, end, type, probability): on one path, or all that reach `threshold`.

        `types` and `continues` come from a `skseq.spans.ParsedLabels`. `path` is by default
        the best one.
        """
        if types.shape != (self.n_labels + 1,) or continues.shape != types.shape * 2:
            raise ValueError(
                f"types and continues must cover {self.n_labels} labels and a boundary"
            )
        if len(scores) == 0:
            return []
        wanted = np.full((len(scores) + 1, 2), -1)
        if threshold is None:
            path = self.viterbi(scores) if path is None else path
            if path.shape != (len(scores),):
                raise ValueError(f"path must have {len(scores)} labels, got shape {path.shape}")
            cuts = np.flatnonzero(np.r_[True, ~continues[path[:-1], path[1:]], True])
            wanted[cuts[1:]] = np.column_stack([cuts[:-1], types[path[cuts[:-1]]]])
        _, mode, alpha, factors = self._forward(scores, self._mode)
        types, continues = as_input(types, np.int64), as_input(continues, bool)
        spans = kernels.likely_spans(
            self._graph, mode, alpha, factors, types, continues, wanted, float(threshold or 0)
        )
        return sorted(spans)

    def _checked(self, scores: Array) -> Array:
        scores = as_input(scores, np.float64)
        if scores.ndim != 2 or scores.shape[1] < self.n_columns:
            raise ValueError(f"scores must have {self.n_columns} columns, got shape {scores.shape}")
        check_scores("scores", scores)
        return scores

    def _forward(self, scores: Array, mode: int) -> _ForwardPass:
        scores = self._checked(scores)
        forward = _ForwardPass(*kernels.forward(self._graph, scores, self.n_columns, mode))
        if forward.log_z == -np.inf:
            raise NoPathError(0)
        return forward

    def _best_paths(self, scores: Array, n: int) -> tuple[Array, Array]:
        """Give up to n paths, and how far each scores below the best."""
        if len(scores) == 0 or n < 1:
            return np.zeros((1, 0), np.int32), np.zeros(1)
        n = min(n, self.n_labels ** min(len(scores), 64))
        forward = self._forward(scores, MAX)
        states, score_gaps = kernels.best_paths(self._graph, forward.alpha, forward.factors, n)
        return self.arcs.label[states], score_gaps

    def _posterior(
        self,
        scores: Array,
        offsets: Array | None = None,
        weights: Array | None = None,
        *,
        counts: Array | None = None,
        pairs: Array | None = None,
        entropy: Array | None = None,
    ) -> tuple[Array, Array]:
        """Give log Z and the marginals. Add to those of the other results that are passed in."""
        scores = self._checked(scores)
        offsets, lengths = check_offsets(offsets, len(scores))
        log_z, marginals = np.zeros(len(lengths)), np.zeros(scores.shape)
        kernels.posterior(
            self._graph,
            scores,
            self.n_columns,
            self._mode,
            offsets,
            check_weights(weights, len(lengths)),
            marginals,
            log_z,
            np.zeros(0) if counts is None else counts,
            np.zeros((0, 0, 0)) if pairs is None else pairs,
            np.zeros(0) if entropy is None else entropy,
        )
        n_arcs_taken = np.where(lengths > 0, lengths + 1, 0)
        with np.errstate(over="ignore"):
            log_z = (log_z + n_arcs_taken * (self._peak * OVERFLOW_SCALE)) / OVERFLOW_SCALE
        return log_z, marginals
