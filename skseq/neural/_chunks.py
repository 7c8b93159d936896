"""Training sequences, cut into chunks that are short enough to back-propagate through."""

from typing import NamedTuple

import numpy as np
from scipy.special import entr

from skseq._jit import Array, offsets_of
from skseq.corpus import PartialLabels, take_runs
from skseq.neural._inputs import NetworkInput
from skseq.neural._loss import ChainTargets

MAX_CHUNK_LENGTH = 200


class TrainingChunks(NamedTuple):
    """Labelled tokens in chunks.

    Attributes
    ----------
    data : NetworkInput
    y : PartialLabels
    offsets : ndarray of shape (n_chunks + 1,)
    weights : ndarray of shape (n_chunks,)
        Sample weights, with a mean of 1 over the tokens that have any. A chunk with no label has 0.
    """

    data: NetworkInput
    y: PartialLabels
    offsets: Array
    weights: Array

    @classmethod
    def from_sequences(
        cls, data: NetworkInput, y: PartialLabels, sample_weight: Array
    ) -> "TrainingChunks":
        """Cut each long sequence into chunks of equal length."""
        lengths = np.diff(y.offsets)
        n_chunks = (lengths + MAX_CHUNK_LENGTH - 1) // MAX_CHUNK_LENGTH
        sequences = np.repeat(np.arange(len(lengths)), n_chunks)
        chunk_numbers = np.arange(len(sequences)) - offsets_of(n_chunks)[sequences]
        starts = y.offsets[sequences] + chunk_numbers * lengths[sequences] // n_chunks[sequences]
        offsets = np.append(starts, y.offsets[-1])

        has_labels = np.diff(y.ends[offsets]) > 0
        weights = np.where(has_labels, sample_weight[sequences] / sample_weight.max(), 0)
        mean_weight = np.average(weights, weights=np.where(weights > 0, np.diff(offsets), 0))
        return cls(data, y, offsets, weights / mean_weight)

    def labelled(self) -> Array:
        """List the chunks that have weight."""
        return np.flatnonzero(self.weights)

    def rarest_label_counts(self) -> Array:
        """Give each chunk the count, in all the data, of its rarest label."""
        counts = np.full(len(self.weights), np.inf)
        chunks = np.searchsorted(self.offsets, self.y.tokens(), "right") - 1
        np.minimum.at(counts, chunks, np.bincount(self.y.codes)[self.y.codes])
        return counts

    def label_entropy(self) -> float:
        """Give the loss per token of a model that knows only how common each label is."""
        return float(entr(np.bincount(self.y.codes) / len(self.y.codes)).sum())

    def count_minority_labels(self, batch: Array) -> int:
        """Count the labels of some chunks, other than the commonest in all the data."""
        codes = self.y.take(*take_runs(self.offsets, batch)).codes
        return int(np.count_nonzero(codes != np.bincount(self.y.codes).argmax()))

    def targets(self, batch: Array) -> tuple[Array, ChainTargets]:
        """Give the tokens of some chunks, and what is known of their labels."""
        tokens, offsets = take_runs(self.offsets, batch)
        y = self.y.take(tokens, offsets)
        label_mask = y.restrict(np.zeros((len(tokens), len(y.classes))), 0)
        starts_sequence = self._is_sequence_boundary(self.offsets[batch])
        ends_sequence = self._is_sequence_boundary(self.offsets[batch + 1])
        return tokens, ChainTargets(
            label_mask,
            offsets,
            self.weights[batch],
            first_tokens=offsets[:-1][starts_sequence],
            last_tokens=offsets[1:][ends_sequence] - 1,
        )

    def _is_sequence_boundary(self, positions: Array) -> Array:
        return self.y.offsets[np.searchsorted(self.y.offsets, positions)] == positions
