"""What a later fit needs in order to go on, even with other features and labels."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from skseq._jit import Array
from skseq._state import State, StateReader
from skseq.linear._index import WeightIndex
from skseq.linear._scaling import FeatureStats
from skseq.linear._structure import Structure
from skseq.linear._weights import SparsityPattern, pack_pairs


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
    """

    classes: Array
    pattern: SparsityPattern
    structure: Structure
    weights: Array
    accumulators: dict[str, Array]
    stats: FeatureStats | None = None
    mean_sample_weight: float | None = None
    n_updates: int = 0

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
        model = index.classes, index.pattern, index.structure
        return cls(*model, weights, accumulators, index.stats, mean_sample_weight, n_updates)

    @classmethod
    def from_state(
        cls, state: StateReader, classes: Array, pattern: SparsityPattern, structure: Structure
    ) -> "WarmStartState":
        """Undo `to_state`."""
        shape = (pattern.size + structure.size,)
        accumulators = state.section("accumulators")
        stats = state.section("feature_statistics")
        return cls(
            classes,
            pattern,
            structure,
            state.floats("weights", shape),
            {name: accumulators.floats(name, shape) for name in accumulators.field_names()},
            FeatureStats.from_state(stats, len(pattern.vocabulary), pattern.widths),
            state.number("mean_sample_weight", 1e-300),
            state.integer("n_updates"),
        )

    def to_state(self) -> State:
        """Give the solver's part for a model file. The caller says what its weights belong to."""
        assert self.stats is not None
        return {
            "weights": self.weights,
            "accumulators": self.accumulators,
            "feature_statistics": self.stats.to_state(),
            "mean_sample_weight": self.mean_sample_weight,
            "n_updates": self.n_updates,
        }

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
        return aligned(self.weights), accumulators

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
    if len(old.columns):
        old_features = old.vocabulary.find(new.vocabulary.names)
        wanted, known = pack_pairs(old_features[new.rows()], old_columns[new.columns]), old.pairs()
        nearest = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
        places[: len(wanted)] = np.where(known[nearest] == wanted, nearest, -1)
    old_matrices = old.vector_matrices(np.arange(old.size)) if old.shapes else {}
    for key, matrix in new.vector_matrices(places).items():
        if key in old_matrices and len(old_matrices[key]) == len(matrix):
            columns = old_columns[: matrix.shape[1]]
            shared = np.flatnonzero((columns >= 0) & (columns < old_matrices[key].shape[1]))
            matrix[:, shared] = old_matrices[key][:, columns[shared]]
    return places
