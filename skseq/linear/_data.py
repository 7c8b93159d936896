"""What a linear model learns from."""

from typing import NamedTuple

import numpy as np
from numpy.random import RandomState

from skseq._jit import Array
from skseq.corpus import Corpus, PartialLabels, keep_runs, take_runs
from skseq.learn import hold_out


class TrainingData(NamedTuple):
    """Checked sequences, and what is known of their labels.

    Attributes
    ----------
    corpus : Corpus
        Without NaN.
    y : PartialLabels
    sample_weight : ndarray of shape (n_sequences,)
        A sequence of weight zero has no tokens.
    class_costs : ndarray of shape (n_classes,), optional
        In training, a labelling that misses a token of class c gains ``class_costs[c]``.
    """

    corpus: Corpus
    y: PartialLabels
    sample_weight: Array
    class_costs: Array | None = None

    def mean_weight(self) -> float:
        """Average the sample weights that are not zero."""
        return float(np.sum(self.sample_weight / np.count_nonzero(self.sample_weight)))

    def divide_weights(self, divisor: float) -> "TrainingData":
        """Give the same data with smaller sample weights."""
        return self._replace(sample_weight=self.sample_weight / divisor)

    def labelled_sequences(self) -> Array:
        """List the sequences that have any label."""
        return np.flatnonzero(np.diff(self.y.ends[self.y.offsets]))

    def take(self, sequences: Array) -> "TrainingData":
        """Select sequences by index."""
        tokens, offsets = take_runs(self.corpus.offsets, sequences)
        return self._select(tokens, offsets, self.sample_weight[sequences])

    def split(self, fraction: float, random: RandomState) -> tuple["TrainingData", "TrainingData"]:
        """Give a training part and a held-out part, which has that share of the labelled sequences.

        In each part the other's sequences are empty, so that errors still name the right one.
        """
        labelled = self.labelled_sequences()
        if len(labelled) < 2:
            raise ValueError("early_stopping needs at least two labelled sequences")
        _, held_out = hold_out(labelled, fraction, random)
        is_held_out = np.zeros(len(self.corpus), bool)
        is_held_out[held_out] = True
        return self._keep(~is_held_out), self._keep(is_held_out)

    def _keep(self, is_kept: Array) -> "TrainingData":
        tokens, offsets = keep_runs(self.corpus.offsets, is_kept)
        return self._select(tokens, offsets, self.sample_weight * is_kept)

    def _select(self, tokens: Array, offsets: Array, sample_weight: Array) -> "TrainingData":
        corpus, y = self.corpus.take_tokens(tokens, offsets), self.y.take(tokens, offsets)
        return TrainingData(corpus, y, sample_weight, self.class_costs)
