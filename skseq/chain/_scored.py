"""A distribution over paths, applied to a block of sequences."""

from collections.abc import Callable, Iterator
from typing import TypeAlias, TypeVar

import numpy as np

from skseq._jit import Array
from skseq.chain._base import PathDistribution, require_paths

# Given `low` and `high`, it scores the tokens ``low:high``, in an array that may be overwritten.
ScoreFunction: TypeAlias = Callable[[int, int], Array]

Summary = TypeVar("Summary")


class ScoredSequences:
    """Consecutive sequences, whose scores are computed when a query needs them.

    Here they are all held at once. `CheckpointedChain` answers the same queries for one very long
    sequence, a segment at a time. So results that are as large as the scores are handed to a
    callback segment by segment, with the range of tokens that they belong to.

    Parameters
    ----------
    chain : PathDistribution
    score : callable
        See `ScoreFunction`.
    offsets : ndarray of shape (n_sequences + 1,)
        The sequences' boundaries, in the token numbers that `score` takes.

    Attributes
    ----------
    low, high : int
        The range of all the tokens.
    offsets : ndarray of shape (n_sequences + 1,)
        The boundaries, counted from `low`.
    """

    def __init__(self, chain: PathDistribution, score: ScoreFunction, offsets: Array) -> None:
        self.chain, self._score = chain, score
        self.low, self.high = int(offsets[0]), int(offsets[-1])
        self.offsets = offsets - self.low

    def scores(self) -> Array:
        """Give the scores of all the tokens at once."""
        return self._score(self.low, self.high)

    def segment_scores(self) -> Iterator[Array]:
        """Yield the scores of each segment, first to last."""
        yield self.scores()

    def log_z(self) -> Array:
        """Give each sequence's log Z."""
        return self.chain.forward_backward(self.scores(), self.offsets, overwrite=True).log_z

    def marginals(self, reduce_columns: Callable[[Array], Array]) -> Array:
        """Give the tokens' marginals, after passing each segment's through `reduce_columns`."""
        posterior = self.chain.forward_backward(self.scores(), self.offsets, overwrite=True)
        require_paths(posterior.marginals, self.offsets)
        return reduce_columns(posterior.marginals[:, : self.chain.n_labels])

    def scores_between(self, low: int, high: int) -> Array:
        """Score any range of the tokens, if the scores of each depend on no other."""
        return self._score(low, high)

    def max_gain_path(self, gains_of: Callable[[Array], Array]) -> Array:
        """Give the possible paths with the greatest sum of gains (minimum Bayes risk decoding).

        `gains_of` turns marginals into each label's expected gain at each token.
        """
        if self.chain.allows_all_paths:
            return self.marginals(lambda marginals: gains_of(marginals).argmax(axis=1))
        return self._max_gain_path_in_support(gains_of)

    def _max_gain_path_in_support(self, gains_of: Callable[[Array], Array]) -> Array:
        gains = possible_gains(self.chain, self.scores(), self.offsets, gains_of)
        return self.chain.support.viterbi(gains, self.offsets)

    def expectations(
        self, weights: Array, summarise: Callable[[int, int, Array], Summary]
    ) -> tuple[Array, Array, list[Summary]]:
        """Give each sequence's log Z, and the weighted `count_transitions` of the chain.

        Also list ``summarise(low, high, weighted marginals)`` for each segment, in order.
        """
        posterior = self.chain.forward_backward(
            self.scores(), self.offsets, weights, count_pairs=True, overwrite=True
        )
        require_paths(posterior.marginals, self.offsets)
        counts = self.chain.count_transitions(posterior, self.offsets)
        summary = summarise(self.low, self.high, posterior.marginals[:, : self.chain.n_labels])
        return posterior.log_z, counts, [summary]

    def viterbi(self, use_path: Callable[[int, int, Array, Array], None] | None = None) -> Array:
        """Give the best paths, and call ``use_path(low, high, scores, path)`` for each segment."""
        scores = self.scores()
        path = self.chain.viterbi(scores, self.offsets)
        if use_path:
            use_path(self.low, self.high, scores, path)
        return path


def possible_gains(
    chain: PathDistribution, scores: Array, offsets: Array, gains_of: Callable[[Array], Array]
) -> Array:
    """Give scores for ``chain.support``: the labels' gains, and -inf wherever `scores` has it."""
    gains = np.where(scores > -np.inf, 0.0, -np.inf)
    marginals = chain.forward_backward(scores, offsets, overwrite=True).marginals
    require_paths(marginals, offsets)
    gains[:, : chain.n_labels] += gains_of(marginals[:, : chain.n_labels])
    return gains
