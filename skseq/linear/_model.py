"""A fitted linear chain model."""

from typing import NamedTuple

import numpy as np

from skseq._jit import Array
from skseq._state import State, StateReader
from skseq.corpus import Corpus
from skseq.learn import cut_blocks
from skseq.linear._index import WeightIndex
from skseq.linear._raw_units import fold_into_bias, to_raw_units
from skseq.linear._standardiser import Standardiser
from skseq.linear._transitions import TransitionStructure
from skseq.linear._warm_start import WarmStartState
from skseq.linear._weights import LinearScorer, Weights


class LinearModel(NamedTuple):
    """The classes, the features' weights, and the transitions with their weights.

    A model that was trained on standardised values has its `standardiser`, though its weights are
    for the raw values. It then also has an `intercept` for each column of the scores.
    """

    classes: Array
    weights: Weights
    transitions: TransitionStructure
    transition_weights: Array
    standardiser: Standardiser | None = None
    intercept: Array | None = None

    @classmethod
    def from_vector(cls, index: WeightIndex, weights: Array) -> "LinearModel":
        """Build from a solver's result. Its weights are for the values that the solver saw."""
        assert isinstance(index.structure, TransitionStructure)
        _, transition_weights = index.split(weights)
        feature_weights = index.feature_weights(weights)
        return cls(index.classes, feature_weights, index.structure, transition_weights.copy())

    @classmethod
    def in_raw_units(cls, index: WeightIndex, weights: Array) -> "LinearModel":
        """Build from a solver's result, for the values as the user gives them."""
        if index.standardiser is None:
            return cls.from_vector(index, weights)
        feature_weights, transition_weights = index.split(weights)
        raw, intercept = to_raw_units(
            index.standardiser, index.pattern, feature_weights, index.structure.n_columns
        )
        model = cls.from_vector(index, np.append(raw, transition_weights))
        return model._replace(standardiser=index.standardiser, intercept=intercept)

    @classmethod
    def from_state(
        cls, state: StateReader, classes: Array, allowed: Array, kind: type[TransitionStructure]
    ) -> "LinearModel":
        """Undo `to_state`, for transitions of this kind and under these constraints."""
        transitions, transition_weights = kind.from_state(state.section("transitions"), allowed)
        weights = Weights.from_state(state.section("weights"), transitions.n_columns)
        standardiser, intercept = None, None
        if state.has("standardisation"):
            standardiser = Standardiser.from_state(state.section("standardisation"))
            intercept = state.floats("intercept", (transitions.n_columns,))
        return cls(classes, weights, transitions, transition_weights, standardiser, intercept)

    def to_state(self) -> State:
        """Give the weights for a model file."""
        return {
            "weights": self.weights.to_state(),
            "transitions": self.transitions.to_state(self.transition_weights),
            "intercept": self.intercept,
            "standardisation": self.standardiser.to_state() if self.standardiser else None,
        }

    def to_warm_start(self) -> WarmStartState:
        """Give the weights as the start of another fit."""
        weights = np.append(self.weights.values, self.transition_weights)
        return WarmStartState(self.classes, self.weights.pattern, self.transitions, weights, {})

    @property
    def changes_input(self) -> bool:
        """Whether it replaces outliers or marks present values before it applies its weights."""
        return self.standardiser is not None and self.standardiser.changes_input

    def scorer(self, corpus: Corpus) -> LinearScorer:
        """Check a corpus against the model, and prepare to score it."""
        if self.standardiser and self.changes_input:
            corpus = self.standardiser.prepare(corpus)
        return self.weights.scorer(corpus, self.intercept)

    def as_shown(self) -> "LinearModel":
        """Give the same model as the user sees it: with sorted features, and no intercept.

        That becomes part of the feature "bias" if all tokens have it, or else of the transitions.
        """
        weights, intercept = self.weights.by_name, self.intercept
        if self.standardiser is None or intercept is None:
            return self._replace(weights=weights)
        if self.standardiser.has_bias:
            values, intercept = fold_into_bias(weights.pattern, weights.values, intercept)
            weights = Weights(weights.pattern, values, weights.n_columns)
        transitions = self.transitions.with_offsets(self.transition_weights, intercept)
        return LinearModel(self.classes, weights, *transitions, self.standardiser)

    def viterbi(self, corpus: Corpus) -> Array:
        """Give each token's label number on the best paths, to follow a fit on held-out data."""
        scorer, chain = self.scorer(corpus), self.transitions.chain(self.transition_weights)
        paths = []
        for first, last in cut_blocks(corpus.offsets, chain.n_labels):
            offsets = corpus.offsets[first : last + 1]
            paths.append(
                chain.viterbi(scorer.scores(offsets[0], offsets[-1]), offsets - offsets[0])
            )
        return np.concatenate(paths)
