"""What a later fit needs in order to go on, even with other features and labels."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from skseq._jit import Array
from skseq._state import State, StateReader
from skseq.linear._index import WeightIndex
from skseq.linear._raw_units import restandardise
from skseq.linear._scaling import FeatureStats
from skseq.linear._standardiser import Standardiser
from skseq.linear._structure import Structure
from skseq.linear._weights import SparsityPattern


class WarmStartState(NamedTuple):
    """Weights and a solver's state, which can be matched to another model's weights by name.

    Attributes
    ----------
    classes, pattern, structure
        As in `WeightIndex`. Unlike a fitted model's, this pattern keeps the weights that are zero.
    weights : ndarray of shape (n_weights,)
    accumulators : dict of str to ndarray of shape (n_weights,)
        What a stochastic solver has summed for each weight.
    stats : FeatureStats, optional
    mean_sample_weight : float, optional
        The sample weight that the solver took for 1.
    n_updates : int
        How many sequences a perceptron has seen.
    standardiser : Standardiser, optional
        If there is one, the weights are for the values that it gives.
    """

    classes: Array
    pattern: SparsityPattern
    structure: Structure
    weights: Array
    accumulators: dict[str, Array]
    stats: FeatureStats | None = None
    mean_sample_weight: float | None = None
    n_updates: int = 0
    standardiser: Standardiser | None = None

    @classmethod
    def of(
        cls,
        index: WeightIndex,
        weights: Array,
        accumulators: dict[str, Array],
        mean_sample_weight: float,
        n_updates: int = 0,
    ) -> "WarmStartState":
        """Keep the end of a stochastic fit."""
        return cls(
            index.classes,
            index.pattern,
            index.structure,
            weights,
            accumulators,
            index.stats,
            mean_sample_weight,
            n_updates,
            index.standardiser,
        )

    @classmethod
    def from_state(
        cls,
        state: StateReader,
        classes: Array,
        pattern: SparsityPattern,
        structure: Structure,
        standardiser: Standardiser | None = None,
    ) -> "WarmStartState":
        """Undo `to_state`."""
        shape = (pattern.size + structure.size,)
        accumulators = state.section("accumulators")
        stats, mean_sample_weight = None, None
        if state.has("feature_statistics"):
            saved = state.section("feature_statistics")
            stats = FeatureStats.from_state(saved, len(pattern.vocabulary), pattern.widths)
            mean_sample_weight = state.number("mean_sample_weight", 1e-300)
        return cls(
            classes,
            pattern,
            structure,
            state.floats("weights", shape),
            {name: accumulators.floats(name, shape) for name in accumulators.field_names()},
            stats,
            mean_sample_weight,
            state.integer("n_updates"),
            standardiser,
        )

    def to_state(self) -> State:
        """Give the solver's part for a model file. The caller says what its weights belong to."""
        return {
            "weights": self.weights,
            "accumulators": self.accumulators,
            "feature_statistics": self.stats.to_state() if self.stats else None,
            "mean_sample_weight": self.mean_sample_weight,
            "n_updates": self.n_updates,
        }

    def sorted_by_name(self) -> "WarmStartState":
        """Sort the features, as `Weights.by_name` does."""
        pattern, features, places = self.pattern.sorted_by_name()
        places = np.append(places, np.arange(len(places), len(self.weights)))
        return self._replace(
            pattern=pattern,
            weights=self.weights[places],
            accumulators={name: values[places] for name, values in self.accumulators.items()},
            stats=self.stats.take(features) if self.stats else None,
        )

    def align(self, index: WeightIndex) -> tuple[Array, dict[str, Array]]:
        """Lay the weights and accumulators out for another model, with zeros for what is new."""
        columns = self.find_columns(index.classes, index.structure)
        structure_places = self.find_structure_weights(index.classes, index.structure)
        places = np.append(
            _find_feature_weights(index.pattern, self.pattern, columns),
            np.where(structure_places >= 0, structure_places + self.pattern.size, -1),
        )

        def aligned(values: Array) -> Array:
            return np.append(values, 0)[places]  # the place -1 reads the zero

        accumulators = {name: aligned(values) for name, values in self.accumulators.items()}
        weights = aligned(self.weights)
        if self.standardiser or index.standardiser:
            # Of the accumulators, only a perceptron's is a sum of weights.
            for vector in (weights, accumulators.get("timed_updates")):
                if vector is not None:
                    of_features, _ = index.split(vector)
                    of_features[:] = restandardise(
                        self.standardiser, index.standardiser, index.pattern, of_features
                    )
        return weights, accumulators

    def find_columns(self, classes: Array, structure: Structure) -> Array:
        """Give our column for each column of another model's scores, or -1."""
        return _find(structure.column_names(classes), self.structure.column_names(self.classes))

    def find_structure_weights(self, classes: Array, structure: Structure) -> Array:
        """Give our structure's weight for each of another structure's, or -1."""
        return _find(structure.weight_names(classes), self.structure.weight_names(self.classes))


def _find(wanted: Sequence[Hashable], known: Sequence[Hashable]) -> Array:
    positions = {name: i for i, name in enumerate(known)}
    return np.array([positions.get(name, -1) for name in wanted], np.int64)


def _find_feature_weights(new: SparsityPattern, old: SparsityPattern, old_columns: Array) -> Array:
    """Give each new weight's place in the old pattern, or -1. Column c was ``old_columns[c]``."""
    places = np.full(new.size, -1)
    old_features = old.vocabulary.find(new.vocabulary.names)
    places[: len(new.columns)] = old.find(old_features[new.rows()], old_columns[new.columns])
    old_matrices = old.vector_matrices(np.arange(old.size)) if old.shapes else {}
    for key, matrix in new.vector_matrices(places).items():
        if key in old_matrices and len(old_matrices[key]) == len(matrix):
            columns = old_columns[: matrix.shape[1]]
            shared = np.flatnonzero((columns >= 0) & (columns < old_matrices[key].shape[1]))
            matrix[:, shared] = old_matrices[key][:, columns[shared]]
    return places
