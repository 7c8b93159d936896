"""Counting an HMM's parameters from labels, and EM where some are hidden."""

from typing import Any

import numpy as np
from numpy.random import RandomState

from skseq._jit import Array
from skseq.chain import Arcs, Chain, Lattice
from skseq.emissions import Emission, Words, log, row_blocks, sample_rows
from skseq.hmm._markov import normalised, weighted_logs
from skseq.hmm._tokens import Part, Tokens
from skseq.learn import Shards, add, cut_blocks

MAX_TRIPLES = 5_000_000

# With alpha=1, what each distinct successor of a history adds to the weight of the order below.
INTERPOLATION = 16.0


class Labelled:
    """A model that learns from parts with labels.

    `steps` has an axis for each label of the history and one for the next label, and the last place
    on each is the boundary. Smoothing is a set of pseudo-counts, which the certain labels fix once
    and for all. So EM has one objective throughout.
    """

    def __init__(self, allowed: Array, order: int, alpha: float, family: Emission) -> None:
        self._order, self._alpha, self._n_labels, self._family = (
            order,
            alpha,
            len(allowed) - 1,
            family,
        )
        self._allowed = allowed.copy()
        self._allowed[-1, -1] = False
        if order == 2 and len(allowed) ** 3 > MAX_TRIPLES:
            raise ValueError(f"order=2 takes up to 169 labels, but y has {self._n_labels:,}")
        self._arcs = Arcs.build(allowed, order) if order == 2 else None

    def count(
        self, encoded: Shards, tokens: Tokens, random: RandomState, earlier: Array | None
    ) -> None:
        """Set the parameters from the labels that are known."""
        counts = encoded.total(_count_steps, self._order)
        pairs = counts.reshape(-1, *self._allowed.shape).sum(axis=0)
        singles = pairs.sum(axis=0) + 1e-3 * pairs.sum() / len(pairs) + 1e-300
        self._lower = normalised(singles * self._allowed, 0)
        if self._order == 2:
            self._lower = normalised(pairs + self._pseudo(pairs), self._lower)
        self._pseudo_counts = self._pseudo(counts)

        family = self._family
        if family.is_iterative and earlier is None:
            rows = sample_rows(int(tokens.offsets[-1]), self._n_labels, random)
            shares = np.vstack(tokens.fetch(_shares, rows))
            family.initialise(tokens.rows(family, encoded)[rows], shares, random)
        statistics = encoded.total(_summarise, family)
        if isinstance(family, Words):
            family.fit_spelling(statistics)
        if earlier is None:
            self.maximise((counts, statistics))
        else:  # the counts only set the priors, and the family is as the earlier fit left it
            self._set_steps(normalised(earlier * self._allowed, self._lower))

    def expect(self, block: tuple[Part, int, int]) -> tuple[float, tuple[Array, Any]]:
        """Give the log-likelihood of some sequences with their known labels, and the counts."""
        part, first, last = block
        offsets, weights = part.offsets[first : last + 1], part.weights[first:last]
        X = part.X[offsets[0] : offsets[-1]]
        scores = part.y.restrict(self._family.scores(X, self._n_labels), offsets[0])
        found = self.chain.forward_backward(scores, offsets - offsets[0], weights, True, True)
        if (found.log_z == -np.inf).any():
            raise ValueError(
                f"X, sequence {first + found.log_z.argmin()}: no labelling of it is possible under "
                "the counts of the labelled tokens. Raise alpha"
            )
        if isinstance(self.chain, Chain):
            counts = self.chain.count_transitions(found, offsets - offsets[0])
        else:
            counts = np.zeros(self.steps.shape)
            counts[tuple(self.chain.arcs.history.T)] = found.pair_counts
        statistics = self._family.summarise(X, found.marginals[:, : self._n_labels])
        return (found.log_z * weights).sum(), (counts, statistics)

    def maximise(self, statistics: tuple[Array, Any]) -> None:
        """Set the parameters from counts."""
        self._family.update(statistics[1])
        self._set_steps(normalised(statistics[0] + self._pseudo_counts, self._lower))

    def _set_steps(self, steps: Array) -> None:
        self.steps, table = steps, log(steps)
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


def blocks_of(part: Part, order: int) -> list[tuple[Part, int, int]]:
    """Cut a part's sequences into ranges for `Labelled.expect`."""
    ranges = cut_blocks(part.offsets, len(part.y.classes) ** order) if part.offsets[-1] else []
    return [(part, *own) for own in ranges]


def _count_steps(part: Part, order: int) -> Array:
    return part.y.certain().count_transitions(part.weights, order)


def _summarise(part: Part, family: Emission) -> Any:
    tokens, statistics = np.arange(part.X.shape[0]), None
    for block in row_blocks(part.X, len(part.y.classes)) if len(tokens) else ():
        statistics = add(statistics, family.summarise(part.X[block], _shares(part, tokens[block])))
    return statistics


def _shares(part: Part, tokens: Array) -> Array:
    """Share each of some tokens' weight out among its candidates; none if it has none."""
    y = part.y.take(tokens, np.zeros(0))
    owners, shares = y.tokens(), np.zeros((len(tokens), len(y.classes)))
    weights = part.weights[np.searchsorted(part.offsets, tokens, "right") - 1]
    shares[owners, y.codes] = weights[owners] / np.diff(y.ends)[owners]
    return shares
