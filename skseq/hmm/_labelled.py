"""Counting an HMM's parameters from labels, and EM where some are hidden."""

from typing import Any

import numpy as np
from numpy.random import RandomState

from skseq._jit import Array
from skseq.chain import Arcs, Chain, Lattice
from skseq.corpus import Candidates
from skseq.emissions import Emission, Words, cut_rows, log, start_rows
from skseq.hmm._markov import normalised, weighted_logs
from skseq.learn import add, cut_blocks

MAX_TRIPLES = 5_000_000

# With alpha=1, what each distinct successor of a history adds to the weight of the order below.
INTERPOLATION = 16.0


class Labelled:
    """A model and its training data.

    `steps` has an axis for each label of the history and one for the next label, and the last place
    on each is the boundary. Smoothing is a set of pseudo-counts, which the certain labels fix once
    and for all. So EM has one objective throughout.
    """

    def __init__(
        self,
        X: Any,
        y: Candidates,
        weights: Array,
        allowed: Array,
        order: int,
        alpha: float,
        family: Emission,
    ) -> None:
        self._X, self._y, self._weights, self._family = X, y, weights, family
        self._order, self._alpha, self._n_labels = order, alpha, len(y.classes)
        self._allowed = allowed.copy()
        self._allowed[-1, -1] = False
        if order == 2 and len(allowed) ** 3 > MAX_TRIPLES:
            raise ValueError(f"order=2 takes up to 169 labels, but y has {self._n_labels:,}")
        self._arcs = Arcs.build(allowed, order) if order == 2 else None

    def count(self, random: RandomState) -> None:
        """Set the parameters from the labels that are known."""
        counts = self._y.certain().count_steps(self._weights, self._order)
        pairs = counts.reshape(-1, *self._allowed.shape).sum(axis=0)
        singles = pairs.sum(axis=0) + 1e-3 * pairs.sum() / len(pairs) + 1e-300
        self._lower = normalised(singles * self._allowed, 0)
        if self._order == 2:
            self._lower = normalised(pairs + self._pseudo(pairs), self._lower)
        self._pseudo_counts = self._pseudo(counts)

        family, statistics = self._family, None
        if family.is_iterative:
            rows = start_rows(self._X.shape[0], self._n_labels, random)
            family.start(self._X[rows], self._shares(rows), random)
        tokens = np.arange(self._X.shape[0])
        for block in cut_rows(self._X, self._n_labels):
            part = family.summarise(self._X[block], self._shares(tokens[block]))
            statistics = add(statistics, part)
        if isinstance(family, Words):
            family.learn_spelling(statistics)  # type: ignore[arg-type]
        self.maximise((counts, statistics))

    def blocks(self) -> list[tuple[int, int]]:
        """Cut the sequences into ranges for `expect`."""
        return cut_blocks(self._y.offsets, self._n_labels**self._order)

    def expect(self, block: tuple[int, int]) -> tuple[float, tuple[Array, Any]]:
        """Give the log-likelihood of some sequences with their known labels, and the counts."""
        first, last = block
        offsets, weights = self._y.offsets[first : last + 1], self._weights[first:last]
        X = self._X[offsets[0] : offsets[-1]]
        scores = self._y.restrict(self._family.scores(X, self._n_labels), offsets[0])
        found = self.chain.forward_backward(scores, offsets - offsets[0], weights, True, True)
        if (found.log_z == -np.inf).any():
            raise ValueError(
                f"X, sequence {first + found.log_z.argmin()}: no labelling of it is possible under "
                "the counts of the labelled tokens. Raise alpha"
            )
        if isinstance(self.chain, Chain):
            counts = self.chain.count_steps(found, offsets - offsets[0])
        else:
            counts = np.zeros(self.steps.shape)
            counts[tuple(self.chain.arcs.history.T)] = found.pair_counts
        statistics = self._family.summarise(X, found.marginals[:, : self._n_labels])
        return (found.log_z * weights).sum(), (counts, statistics)

    def maximise(self, statistics: tuple[Array, Any]) -> None:
        """Set the parameters from counts."""
        self._family.update(statistics[1])
        self.steps: Array = normalised(statistics[0] + self._pseudo_counts, self._lower)
        table = log(self.steps)
        if self._arcs:
            self.chain: Chain | Lattice = Lattice(self._arcs, table[tuple(self._arcs.history.T)])
        else:
            self.chain = Chain(table[:-1, :-1], table[-1, :-1], table[:-1, -1])

    def log_prior(self) -> float:
        """Give the part of EM's objective that smoothing stands for."""
        return weighted_logs(self._pseudo_counts, self.steps) + self._family.log_prior()

    def _pseudo(self, counts: Array) -> Array:
        variety = np.maximum(np.count_nonzero(counts, axis=-1, keepdims=True), 1)
        return self._alpha * INTERPOLATION * variety * self._lower

    def _shares(self, tokens: Array) -> Array:
        """Share each of some tokens' weight out among its candidates; none if it has none."""
        y = self._y.take(tokens, np.zeros(0))
        owners, shares = y.tokens(), np.zeros((len(tokens), self._n_labels))
        weights = self._weights[np.searchsorted(self._y.offsets, tokens, "right") - 1]
        shares[owners, y.codes] = weights[owners] / np.diff(y.ends)[owners]
        return shares
