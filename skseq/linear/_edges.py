"""The steps between labels: which are possible, which have weights, and where those are scored."""

from copy import copy
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from skseq._jit import Array, filled_bounds
from skseq.chain import Arcs, Chain, Choices, Lattice, Posterior, States
from skseq.corpus import Candidates, Labels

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

    is_penalised = True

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

    def __add__(self, other: "Edges") -> "Edges":
        """Give weights to the steps that have them in either. All else must be alike."""
        edges = copy(self)
        edges.weighted = self.weighted | other.weighted
        edges.weighted_arcs = np.union1d(self.weighted_arcs, other.weighted_arcs)
        return edges

    @property
    def size(self) -> int:
        """The number of weights."""
        return int(self.weighted.sum()) + len(self.weighted_arcs)

    @cached_property
    def states(self) -> States:
        """The histories that a locally normalised model tells apart."""
        return States.build(self.allowed, self.order)

    def steps(self) -> list[tuple[int, ...]]:
        """List the labels of each weight, oldest first."""
        pairs = np.argwhere(self.weighted).tolist()
        return [tuple(step) for step in pairs + self._triples().tolist()]

    def places(self) -> Array:
        """Give each pair's weight, or -1; there is a further row and column of -1."""
        places = np.full((self.n_labels + 2,) * 2, -1, np.int32)
        places[:-1, :-1][self.weighted] = np.arange(self.weighted.sum())
        return places

    def column_of(self, every_pair: bool = False) -> Array:
        """Give each pair's column, or -1; there is a further row and column of -1."""
        pairs = np.argwhere(self.allowed[:, :-1]) if every_pair else self.column_pairs
        columns = np.full((self.n_labels + 2,) * 2, -1, np.int32)
        columns[tuple(pairs.T)] = self.n_labels + np.arange(len(pairs))
        return columns

    def along(self, labels: Labels) -> Array:
        """Give each token's weights or -1: for the pair and triple that end there, and a stop."""
        n, places, history = self.n_labels, self.places(), labels.history(3)
        found = np.full((len(history), 3), -1, np.int32)
        found[:, 0] = places[history[:, 1], labels.codes]
        lasts = filled_bounds(labels.offsets)[1:] - 1
        found[lasts, 2] = places[labels.codes[lasts], n]
        if len(self.weighted_arcs):
            digits = (n + 2) ** np.arange(3)[::-1]
            known, wanted = self._triples() @ digits, history % (n + 2) @ digits
            order = np.argsort(known)
            nearest = order[np.searchsorted(known, wanted, sorter=order) % len(known)]
            found[:, 1] = np.where(known[nearest] == wanted, nearest + self.weighted.sum(), -1)
        return found

    def keep_seen(self, labels: Labels, also: Array) -> None:
        """Between labels, leave weights only on the steps in `labels` and those in a mask."""
        kept, n_pairs = np.append(also, False), self.weighted.sum()
        kept[self.along(labels)] = kept[self.places()[-2]] = kept[self.places()[:, -2]] = True
        self.weighted[self.weighted.copy()] = kept[:n_pairs]
        self.weighted_arcs = self.weighted_arcs[kept[n_pairs:-1]]

    def targets(self, y: Candidates) -> tuple[Array, Array]:
        """List the (token, column) pairs that `y` vouches for: candidates, and certain steps."""
        if not len(self.column_pairs):
            return y.tokens(), y.codes
        columns = self.column_of()[tuple(y.certain().history(2).T)]
        tokens = np.flatnonzero(columns >= 0)
        return np.append(y.tokens(), tokens), np.append(y.codes, columns[tokens])

    def pair_scores(self, weights: Array) -> Array:
        """Give the pairs' scores, shaped like `allowed`."""
        scores = np.where(self.allowed, 0.0, -np.inf)
        scores[self.weighted] = weights[: len(weights) - len(self.weighted_arcs)]
        return scores

    def chain(
        self, weights: Array, dtype: DTypeLike = np.float64, local: bool = False
    ) -> Chain | Lattice:
        """Build the inference engine; a `local` one takes the scores of `Choices.normalised`."""
        scores = self.pair_scores(weights)
        if self.arcs is None:
            return Chain(scores[:-1, :-1], scores[-1, :-1], scores[:-1, -1], dtype)
        pairs = tuple(self.arcs.history[:, -2:].T)
        constant = scores[pairs]
        constant[self.weighted_arcs] += weights[len(weights) - len(self.weighted_arcs) :]
        return Lattice(self.arcs, constant, self.column_of(every_pair=local)[pairs])

    def counts(self, chain: Chain | Lattice, posterior: Posterior, offsets: Array) -> Array:
        """Give each weight's expected count, from the posterior of a `chain`."""
        if isinstance(chain, Chain):
            return chain.count_steps(posterior, offsets)[self.weighted]
        assert posterior.pair_counts is not None
        pairs = np.zeros(self.allowed.shape)
        np.add.at(pairs, tuple(chain.arcs.history[:, -2:].T), posterior.pair_counts)
        return np.append(pairs[self.weighted], posterior.pair_counts[self.weighted_arcs])

    def choices(self, weights: Array, dtype: DTypeLike = np.float64) -> Choices:
        """Build the local distributions for these weights."""
        n, last = self.n_labels, self.states.history[:, -1]
        table = self.pair_scores(weights)[last, :n]
        table[self._triple_cells()] += weights[len(weights) - len(self.weighted_arcs) :]
        extra = self.column_of()[last, :n] if len(self.column_pairs) else np.zeros((0, n))
        return Choices(self.states, table, extra, self.allowed[:n, n], dtype)

    def choice_counts(self, counts: Array) -> Array:
        """Give each weight's count, from counts shaped like the table of `choices`."""
        pairs = np.zeros(self.allowed.shape)
        np.add.at(pairs[:, :-1], self.states.history[:, -1], counts)
        return np.append(pairs[self.weighted], counts[self._triple_cells()])

    def doubts(self, label_doubts: Array) -> Array:
        """Give, for each weight, the chance that any of its labels is in doubt."""
        sure = np.append(1 - label_doubts, 1)
        pairs = np.outer(sure, sure)[self.weighted]
        return 1 - np.append(pairs, sure[self._triples()].prod(axis=1))

    def _triples(self) -> Array:
        if self.arcs is None or self.order < 2:
            return np.zeros((0, 3), np.int64)
        return self.arcs.history[self.weighted_arcs]

    def _triple_cells(self) -> tuple[Array, Array]:
        triples = self._triples()
        return self.states.find(triples[:, : self.order]), triples[:, 2]


class Intercepts(Edges):
    """The edges of order 0: one unpenalised weight for each label, or none at all.

    Its choices ignore `allowed`, which only limits the paths of its `chain`.
    """

    is_penalised = False

    def __init__(self, allowed: Array, fitted: bool = True) -> None:
        super().__init__(allowed, np.full(len(allowed) - 1, fitted), order=0)

    def along(self, labels: Labels) -> Array:
        return labels.codes[:, None][:, : min(self.size, 1)]

    def pair_scores(self, weights: Array) -> Array:
        return np.where(self.allowed, np.append(self._by_label(weights), 0), -np.inf)

    def choices(self, weights: Array, dtype: DTypeLike = np.float64) -> Choices:
        table, n = self._by_label(weights)[None], self.n_labels
        return Choices(self.states, table, np.zeros((0, n)), np.ones(n, bool), dtype)

    def choice_counts(self, counts: Array) -> Array:
        return counts[0, self.weighted]

    def doubts(self, label_doubts: Array) -> Array:
        return label_doubts[self.weighted]

    def _by_label(self, weights: Array) -> Array:
        return weights if len(weights) else np.zeros(self.n_labels)
