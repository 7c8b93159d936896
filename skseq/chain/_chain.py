"""The checked interface to the chain kernels."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from skseq._jit import (
    Array,
    aligned_empty,
    as_input,
    filled_bounds,
    offsets_of,
    padded,
    padded_width,
)
from skseq.chain._lattice import Arcs, Lattice
from skseq.chain._lattice_kernels import SHRINK
from skseq.chain._results import NoPathError, Posterior, check_offsets, check_scores, check_weights
from skseq.chain._scaled import n_spare_rows, scaled_forward_backward
from skseq.chain._viterbi import viterbi, viterbi_tables

# Ceiling, floor and negligible marginal of `scaled_forward_backward`, by bytes in the dtype.
_LIMITS = {4: (1e15, 1e-19, 1e-12), 8: (1e100, 1e-200, 1e-150)}


class Chain:
    """A distribution over label paths, given each token's scores.

    A path ``y`` scores ``start[y[0]] + sum(scores[t, y[t]]) + sum(transitions[y[t - 1], y[t]])
    + stop[y[-1]]``, and its probability is proportional to exp(score). Any score may be -inf,
    for the impossible.

    Methods take `scores` of shape (n_tokens, n_labels), holding sequences end to end, and
    `offsets` of shape (n_sequences + 1,), their boundaries; None means one sequence. Scores
    padded with zeros to `width` columns are used without a copy.

    Parameters
    ----------
    transitions : array-like of shape (n_labels, n_labels)
        Scores from the row's label to the column's.
    start, stop : array-like of shape (n_labels,), optional
        Scores of the first and the last label; zeros by default.
    dtype : {numpy.float64, numpy.float32}, default=numpy.float64
        Precision of `forward_backward`.

    Examples
    --------
    >>> chain = Chain([[0.0, -np.inf], [0.0, 0.0]])  # label 1 never follows label 0
    >>> chain.viterbi([[1.0, 0.0], [0.0, 3.0]]).tolist()
    [1, 1]
    """

    def __init__(
        self,
        transitions: ArrayLike,
        start: ArrayLike | None = None,
        stop: ArrayLike | None = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        self.transitions = as_input(np.array(transitions), np.float64)
        self.n_labels = self.n_columns = n = len(self.transitions)
        self.start = as_input(np.zeros(n) if start is None else np.array(start), np.float64)
        self.stop = as_input(np.zeros(n) if stop is None else np.array(stop), np.float64)
        self.dtype = np.dtype(dtype)
        if self.dtype not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, got {self.dtype}")
        if n == 0:
            raise ValueError("transitions must have at least one label")
        for name, shape in (("transitions", (n, n)), ("start", (n,)), ("stop", (n,))):
            if (given := getattr(self, name).shape) != shape:
                raise ValueError(f"{name} must have shape {shape}, got {given}")
            check_scores(name, getattr(self, name))
        self.width = padded_width(n, dtype)

        parts = (self.transitions, self.start, self.stop)
        self._peaks = [peak if (peak := part.max()) > -np.inf else 0.0 for part in parts]
        with np.errstate(over="ignore", under="ignore"):
            forth, first, last = (np.exp(a - b) for a, b in zip(parts, self._peaks, strict=True))
            self._forth = padded(forth, dtype, 0)
            self._back = padded(forth.T, dtype, 0)
            self._edges = padded([np.zeros(n), first, last], dtype, [[-np.inf], [0.0], [0.0]])
        self._limits = np.array(_LIMITS[self.dtype.itemsize], dtype)

    @classmethod
    def from_table(cls, table: Array, dtype: DTypeLike = np.float64) -> "Chain":
        """Build from scores of shape (n_labels + 1, n_labels + 1), from row to column.

        The last row holds the start scores, and the last column the stop scores.
        """
        return cls(table[:-1, :-1], table[-1, :-1], table[:-1, -1], dtype)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Chain, (self.transitions, self.start, self.stop, self.dtype)

    @cached_property
    def _viterbi_tables(self) -> tuple[Array, Array]:
        with np.errstate(under="ignore"):
            return viterbi_tables(self._table() * SHRINK)

    def _table(self) -> Array:
        return np.block([[self.transitions, self.stop[:, None]], [self.start, -np.inf]])

    @cached_property
    def lattice(self) -> Lattice:
        """The same distribution as a graph of states, which is slower but answers more."""
        table = self._table()
        arcs = Arcs.build(table > -np.inf, order=1)
        return Lattice(arcs, table[tuple(arcs.history.T)])

    def forward_backward(
        self,
        scores: ArrayLike,
        offsets: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        count_pairs: bool = False,
        overwrite: bool = False,
    ) -> Posterior:
        """Sum over all paths.

        Parameters
        ----------
        scores : array-like of shape (n_tokens, n_labels)
        offsets : array-like of shape (n_sequences + 1,), optional
        weights : array-like of shape (n_sequences,), optional
            Multiplies each sequence's marginals and pair counts.
        count_pairs : bool, default=False
            Whether to sum the pair marginals.
        overwrite : bool, default=False
            Whether the marginals may take the memory of `scores`, which is faster.

        Returns
        -------
        Posterior
        """
        scores = np.asarray(scores)
        rows, offsets, lengths = self._prepare(scores, offsets, self.dtype)
        weights = check_weights(weights, len(lengths))
        spare = aligned_empty(n_spare_rows(lengths.max(initial=0)), self.width, self.dtype)
        in_place = overwrite and scores.flags.carray and np.may_share_memory(scores, rows)
        marginals = scores if in_place else aligned_empty(len(rows), self.width, self.dtype)
        log_z = np.empty(len(lengths))
        counts = np.zeros((self.n_labels * count_pairs, self.n_labels))
        tables = (self._forth, self._back, self._edges, self._limits)
        scaled_forward_backward(rows, offsets, weights, *tables, spare, marginals, log_z, counts)
        counts *= self._forth[: len(counts), : self.n_labels]
        failed = np.flatnonzero(np.isnan(log_z))
        step, first, last = self._peaks
        with np.errstate(over="ignore", invalid="ignore"):
            log_z += np.where(lengths > 0, (lengths - 1) * step + first + last, 0)
        if len(failed):
            tokens = np.concatenate([np.arange(offsets[s], offsets[s + 1]) for s in failed])
            again = rows[tokens, : self.n_labels], offsets_of(lengths[failed]), weights[failed]
            log_z[failed], exact, pairs = self._more_safely(*again, count_pairs)
            marginals[tokens] = 0
            marginals[tokens, : self.n_labels] = exact
            counts += 0 if pairs is None else pairs
        return Posterior(log_z, marginals[:, : scores.shape[1]], counts if count_pairs else None)

    def count_transitions(self, posterior: Posterior, offsets: Array) -> Array:
        """Give the expected steps from row to column, where the last of each is the boundary."""
        n, bounds, marginals = self.n_labels, filled_bounds(offsets), posterior.marginals
        counts = np.zeros((n + 1, n + 1))
        counts[:n, :n] = posterior.pair_counts
        counts[n, :n] = marginals[bounds[:-1]].sum(axis=0, dtype=np.float64)[:n]
        counts[:n, n] = marginals[bounds[1:] - 1].sum(axis=0, dtype=np.float64)[:n]
        return counts

    def pair_marginals(self, scores: ArrayLike) -> Array:
        """Give P(label i at token t, label j at token t + 1) in one sequence.

        Parameters
        ----------
        scores : array-like of shape (n_tokens, n_labels)

        Returns
        -------
        ndarray of shape (n_tokens - 1, n_labels, n_labels)
        """
        return self.lattice.pair_marginals(self._prepare(scores, None, np.float64)[0])

    def viterbi(self, scores: ArrayLike, offsets: ArrayLike | None = None) -> Array:
        """Find each sequence's best path. Ties go to the lowest label, from the last token back.

        Parameters
        ----------
        scores : array-like of shape (n_tokens, n_labels)
        offsets : array-like of shape (n_sequences + 1,), optional

        Returns
        -------
        ndarray of shape (n_tokens,)
            Label indices.

        Raises
        ------
        NoPathError
            If every path of a sequence scores -inf.
        """
        rows, offsets, _ = self._prepare(scores, offsets, np.float64)
        check_scores("scores", rows)
        path = np.empty(len(rows), np.int32)
        failed = viterbi(rows, offsets, *self._viterbi_tables, SHRINK, path)
        if failed >= 0:
            raise NoPathError(failed)
        return path

    def _prepare(
        self, scores: ArrayLike, offsets: ArrayLike | None, dtype: DTypeLike
    ) -> tuple[Array, Array, Array]:
        """Check shapes, and give padded scores, offsets and lengths."""
        scores = np.asarray(scores)
        width = padded_width(self.n_labels, dtype)
        if scores.ndim != 2 or scores.shape[1] not in (self.n_labels, width):
            raise ValueError(
                f"scores must have shape (n_tokens, {self.n_labels}), got {scores.shape}"
            )
        offsets, lengths = check_offsets(offsets, len(scores))
        rows = scores if scores.shape[1] == width else padded(scores, dtype, 0)
        return as_input(rows, dtype), offsets, lengths

    def _more_safely(
        self, scores: Array, offsets: Array, weights: Array, count_pairs: bool
    ) -> Posterior:
        """Redo sequences that underflowed: float32 in float64, and float64 on the lattice."""
        if self.dtype == np.float32:
            double = Chain(self.transitions, self.start, self.stop)
            return double.forward_backward(scores, offsets, weights, count_pairs)
        log_z, marginals, by_arc = self.lattice.forward_backward(scores, offsets, weights, True)
        counts = np.zeros((self.n_labels + 1,) * 2)
        counts[tuple(self.lattice.arcs.history.T)] = by_arc
        return Posterior(log_z, marginals, counts[:-1, :-1] if count_pairs else None)
