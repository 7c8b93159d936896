"""The training data of an HMM, with or without labels."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from skseq._jit import Array
from skseq._typing import ConstraintsLike, LabelNamesLike
from skseq.chain import Map
from skseq.corpus import Corpus, Observations, PartialLabels, Schema, Symbols
from skseq.emissions import Emission, Encoded, Statistics, row_blocks
from skseq.hmm._covariate_input import covariates_of
from skseq.hmm._parameters import SequenceBlock
from skseq.hmm._transitions import TransitionModel
from skseq.learn import add
from skseq.tagging import Constraints, constrain_labels


class LabelCoverage(NamedTuple):
    """The weighted numbers of tokens in sequences that have some label, and that have none."""

    labelled: float
    unlabelled: float


class HMMData(NamedTuple):
    """Training sequences in this process. `DistributedHMMData` is the same on a Dask cluster.

    Attributes
    ----------
    X : Observations
        A sequence of weight zero is empty here.
    weights : ndarray of shape (n_sequences,)
    y : PartialLabels or None
    encoded : array-like or None
        The tokens as an emission family takes them, after `encode`.
    """

    X: Observations
    weights: Array
    y: PartialLabels | None = None
    encoded: Encoded = None

    @property
    def offsets(self) -> Array:
        """The sequences' boundaries."""
        return self.X.offsets

    def total_weight(self) -> float:
        """Count the tokens, each by its sequence's weight."""
        return float((self.weights * np.diff(self.offsets)).sum())

    def total(self, function: Callable[..., Array], *arguments: object) -> Array:
        """Sum ``function(part, *arguments)`` over the parts of the data, here only one."""
        return function(self, *arguments)

    def representatives(self) -> Observations:
        """Give tokens that show every symbol or feature that there is."""
        return self.X

    def schema(self) -> Schema:
        """Summarise the keys of feature dicts."""
        return Schema.of(self.X)

    def encode(self, family: Emission) -> Self:
        """Give the same data with `encoded` set."""
        return self._replace(encoded=family.encode(self.X))

    def blocks(self, transitions: TransitionModel, map_windows: Map = map) -> list[SequenceBlock]:
        """Cut the encoded sequences into blocks for EM."""
        if self.X.n_tokens == 0:
            return []
        blocks = []
        for first, last in transitions.cut_blocks(self.offsets):
            offsets = self.offsets[first : last + 1]
            tokens = self.encoded[int(offsets[0]) : int(offsets[-1])]
            weights = self.weights[first:last]
            covariates = covariates_of(self.X, offsets[0], offsets[-1])
            blocks.append(
                SequenceBlock(first, offsets, weights, tokens, self.y, map_windows, covariates)
            )
        return blocks

    # The rest is for data with labels.

    def constrain(
        self, constraints: ConstraintsLike, label_names: LabelNamesLike
    ) -> tuple[Self, Array, Constraints]:
        """Apply a tagger's `constraints`. Give the repaired data, its classes, and the result."""
        y, fitted_constraints = constrain_labels(
            self._labels(), constraints, label_names=label_names
        )
        return self._replace(y=y), y.classes, fitted_constraints

    def is_fully_labelled(self) -> bool:
        """Say whether every token has just one label."""
        return self._labels().is_complete

    def is_text(self) -> bool:
        """Say whether the tokens are words or feature dicts."""
        return has_words(self.X) or isinstance(self.X.values, Corpus)

    def label_coverage(self) -> LabelCoverage:
        """Weigh the labelled sequences and the unlabelled ones."""
        sizes = self.weights * np.diff(self.offsets)
        return LabelCoverage(*np.bincount(self._is_unlabelled(), sizes, minlength=2))

    def reweight_unlabelled(self, factor: float) -> Self:
        """Multiply the weight of each sequence that has no label."""
        weights = self.weights * np.where(self._is_unlabelled(), factor, 1)
        if weights.all():
            return self._replace(weights=weights)
        kept = weights > 0
        return self._replace(X=self.X.only(kept), weights=weights, y=self._labels().only(kept))

    def count_transitions(self, order: int) -> Array:
        """Count the transitions between labels that are certain, in a bordered table."""
        return self._labels().certain().count_transitions(self.weights, order)

    def emission_statistics(self, family: Emission) -> Statistics:
        """Sum the family's sufficient statistics over the tokens that have labels."""
        if self.X.n_tokens == 0:
            return None
        tokens, statistics = np.arange(self.X.n_tokens), None
        for rows in row_blocks(self.encoded, len(self._labels().classes)):
            of_block = family.summarise(self.encoded[rows], self.label_weights(tokens[rows]))
            statistics = add(statistics, of_block)
        return statistics

    def label_weights(self, tokens: Array) -> Array:
        """Divide each token's weight equally among its candidate labels; zeros if it has none."""
        y = self._labels().take(tokens, np.zeros(0))
        token_weights = self.weights[np.searchsorted(self.offsets, tokens, "right") - 1]
        rows, table = y.tokens(), np.zeros((len(tokens), len(y.classes)))
        table[rows, y.codes] = token_weights[rows] / np.diff(y.ends)[rows]
        return table

    def _is_unlabelled(self) -> Array:
        return np.diff(self._labels().ends[self.offsets]) == 0

    def _labels(self) -> PartialLabels:
        assert self.y is not None
        return self.y


def has_words(observations: Observations) -> bool:
    """Say whether the tokens are strings."""
    values = observations.values
    return isinstance(values, Symbols) and set(map(type, values.symbols)) == {str}


def is_whole_column(observations: Observations) -> bool:
    """Say whether the tokens are single floats, each of them whole or NaN."""
    values = observations.values
    is_column = isinstance(values, np.ndarray) and values.shape[1] == 1
    return is_column and not (np.floor(values) < values).any()


def few_representatives(observations: Observations) -> Observations:
    """Give a few tokens from which the same family is chosen as from all of them."""
    values = observations.values
    if is_whole_column(observations):
        _, first_tokens = np.unique(values, return_index=True)
        return observations.take(first_tokens)
    if isinstance(values, np.ndarray) and values.shape[1] == 1:
        return observations.take(np.flatnonzero(np.floor(values) < values)[:1])
    return observations.representatives()


def without_zero_weights(observations: Observations, weights: Array) -> Observations:
    """Empty the sequences of weight zero."""
    return observations if weights.all() else observations.only(weights > 0)
