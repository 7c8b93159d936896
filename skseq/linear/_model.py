"""A fitted linear chain model."""

from typing import NamedTuple

import numpy as np

from skseq._jit import Array
from skseq._state import State, StateReader
from skseq.corpus import Corpus
from skseq.learn import cut_blocks
from skseq.linear._index import WeightIndex
from skseq.linear._transitions import TransitionStructure
from skseq.linear._warm_start import WarmStartState
from skseq.linear._weights import Weights


class LinearModel(NamedTuple):
    """The classes, the features' weights, and the transitions with their weights."""

    classes: Array
    weights: Weights
    transitions: TransitionStructure
    transition_weights: Array

    @classmethod
    def from_vector(cls, index: WeightIndex, weights: Array) -> "LinearModel":
        """Build from a solver's result."""
        assert isinstance(index.structure, TransitionStructure)
        _, transition_weights = index.split(weights)
        feature_weights = index.feature_weights(weights)
        return cls(index.classes, feature_weights, index.structure, transition_weights.copy())

    @classmethod
    def from_state(
        cls, state: StateReader, classes: Array, allowed: Array, kind: type[TransitionStructure]
    ) -> "LinearModel":
        """Undo `to_state`, for transitions of this kind and under these constraints."""
        transitions, transition_weights = kind.from_state(state.section("transitions"), allowed)
        weights = Weights.from_state(state.section("weights"), transitions.n_columns)
        return cls(classes, weights, transitions, transition_weights)

    def to_state(self) -> State:
        """Give the weights for a model file."""
        return {
            "weights": self.weights.to_state(),
            "transitions": self.transitions.to_state(self.transition_weights),
        }

    def to_warm_start(self) -> WarmStartState:
        """Give the weights as the start of another fit."""
        weights = np.append(self.weights.values, self.transition_weights)
        return WarmStartState(self.classes, self.weights.pattern, self.transitions, weights, {})

    def viterbi(self, corpus: Corpus) -> Array:
        """Give each token's label number on the best paths, to follow a fit on held-out data."""
        scorer, chain = self.weights.scorer(corpus), self.transitions.chain(self.transition_weights)
        paths = []
        for first, last in cut_blocks(corpus.offsets, chain.n_labels):
            offsets = corpus.offsets[first : last + 1]
            paths.append(
                chain.viterbi(scorer.scores(offsets[0], offsets[-1]), offsets - offsets[0])
            )
        return np.concatenate(paths)
