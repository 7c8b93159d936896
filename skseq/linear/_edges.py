"""The steps between labels: which are possible, which have weights, and where those are scored."""

import numpy as np
from numpy.typing import DTypeLike

from skseq._jit import Array
from skseq.chain import Arcs, Chain, Lattice, Posterior
from skseq.corpus import Candidates

MAX_ARCS = 5_000_000
MAX_COLUMNS = 65_535


class Edges:
    """The part of a linear chain model that does not lie in single labels.

    Its weights are those of the `weighted` pairs, and at order 2 then those of the
    `weighted_arcs`, one for each triple of labels.

    Parameters
    ----------
    allowed, weighted : ndarray of shape (n_labels + 1, n_labels + 1)
        Masks of steps from row to column. The last index is the boundary.
    order : {1, 2}
    with_columns : bool
        Whether each step into a label has a column of the scores, after the labels' own.
    """

    def __init__(
        self, allowed: Array, weighted: Array, order: int = 1, with_columns: bool = False
    ) -> None:
        self.allowed, self.weighted, self.order = allowed, weighted, order
        self.n_labels = n = len(allowed) - 1
        self.column_pairs = np.argwhere(allowed[:, :-1] & with_columns)
        self.n_columns = n + len(self.column_pairs)
        n_arcs = int(allowed[:, :-1].sum(axis=0) @ allowed[:-1].sum(axis=1)) * (order == 2)
        if n_arcs > MAX_ARCS or self.n_columns > MAX_COLUMNS:
            raise ValueError(
                f"{n} labels with these constraints are too many: order=2 takes {MAX_ARCS:,} "
                f"possible triples of labels, and edge_features {MAX_COLUMNS:,} labels and pairs"
            )
        self.arcs = Arcs.build(allowed, order) if order == 2 or with_columns else None
        self.weighted_arcs = np.zeros(0, np.int64)
        if self.arcs and order == 2:  # a triple that touches a boundary is left to its pair
            self.weighted_arcs = np.flatnonzero((self.arcs.history < n).all(axis=1))
        self.width = max(self.n_columns, len(self.arcs.label) if self.arcs else 0)

    @property
    def size(self) -> int:
        """The number of weights."""
        return int(self.weighted.sum()) + len(self.weighted_arcs)

    def keep_seen(self, y: Candidates) -> None:
        """Leave weights only on the steps between labels that are certain in `y`."""
        n, labels = self.n_labels, y.certain()
        before, _ = labels.neighbours()
        seen = np.zeros((n + 2, n + 2), bool)  # -1, for uncertain, is a further row and column
        seen[before, labels.codes] = True
        self.weighted[:n, :n] &= seen[:n, :n]
        if self.arcs and len(self.weighted_arcs):
            triples = np.column_stack([np.roll(before, 1), before, labels.codes])
            triples = triples[((triples >= 0) & (triples < n)).all(axis=1)]
            digits = [n * n, n, 1]
            is_seen = np.isin(self.arcs.history[self.weighted_arcs] @ digits, triples @ digits)
            self.weighted_arcs = self.weighted_arcs[is_seen]

    def steps(self) -> list[tuple[int, ...]]:
        """List the labels of each weight, oldest first."""
        triples = self.arcs.history[self.weighted_arcs].tolist() if self.arcs else []
        return [tuple(step) for step in np.argwhere(self.weighted).tolist() + triples]

    def pair_scores(self, weights: Array) -> Array:
        """Give the pairs' scores, shaped like `allowed`."""
        scores = np.where(self.allowed, 0.0, -np.inf)
        scores[self.weighted] = weights[: len(weights) - len(self.weighted_arcs)]
        return scores

    def column_of(self) -> Array:
        """Give each pair's column, or -1; there is a further row and column of -1."""
        columns = np.full((self.n_labels + 2,) * 2, -1)
        columns[tuple(self.column_pairs.T)] = np.arange(self.n_labels, self.n_columns)
        return columns

    def chain(self, weights: Array, dtype: DTypeLike = np.float64) -> Chain | Lattice:
        """Build the inference engine for these weights."""
        scores = self.pair_scores(weights)
        if self.arcs is None:
            return Chain(scores[:-1, :-1], scores[-1, :-1], scores[:-1, -1], dtype)
        pairs = tuple(self.arcs.history[:, -2:].T)
        constant = scores[pairs]
        constant[self.weighted_arcs] += weights[len(weights) - len(self.weighted_arcs) :]
        return Lattice(self.arcs, constant, self.column_of()[pairs])

    def counts(self, posterior: Posterior, firsts: Array, lasts: Array) -> Array:
        """Give each weight's expected count; `firsts` and `lasts` index the sequences' ends."""
        _, marginals, counts = posterior
        assert counts is not None
        n = self.n_labels
        pairs = np.zeros(self.allowed.shape)
        if self.arcs:
            np.add.at(pairs, tuple(self.arcs.history[:, -2:].T), counts)
            return np.append(pairs[self.weighted], counts[self.weighted_arcs])
        pairs[:n, :n] = counts
        if self.weighted[n].any() or self.weighted[:, n].any():
            pairs[n, :n] = marginals[firsts].sum(axis=0, dtype=np.float64)[:n]
            pairs[:n, n] = marginals[lasts].sum(axis=0, dtype=np.float64)[:n]
        return pairs[self.weighted]

    def targets(self, y: Candidates) -> tuple[Array, Array]:
        """List the (token, column) pairs that `y` vouches for: candidates, and certain steps."""
        if not len(self.column_pairs):
            return y.tokens(), y.codes
        labels = y.certain()
        columns = self.column_of()[labels.neighbours()[0], labels.codes]
        tokens = np.flatnonzero(columns >= 0)
        return np.append(y.tokens(), tokens), np.append(y.codes, columns[tokens])

    def doubts(self, label_doubts: Array) -> Array:
        """Give, for each weight, the chance that any of its labels is in doubt."""
        sure = np.append(1 - label_doubts, 1)
        triples = sure[self.arcs.history[self.weighted_arcs]].prod(axis=1) if self.arcs else []
        return 1 - np.append(np.outer(sure, sure)[self.weighted], triples)
