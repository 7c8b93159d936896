"""How large each feature's values are, and the scale on which an optimiser should see them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from skseq._jit import Array, as_input
from skseq._state import State, StateReader
from skseq.corpus import Corpus
from skseq.learn import pad_rows
from skseq.linear._weights import SparsityPattern


class ValueStats(NamedTuple):
    """Statistics of the absolute values of some features, each of shape (n_features,).

    Attributes
    ----------
    max_abs : ndarray
        The largest. It need only be right where it is above 1.
    sum_log2 : ndarray
        The sum of the logarithms of those above 1.
    n_nonzero : ndarray
        How many are not zero.
    """

    max_abs: Array
    sum_log2: Array
    n_nonzero: Array

    @classmethod
    def zeros(cls, n_features: int) -> "ValueStats":
        """Give those of no data."""
        return cls(*np.zeros((3, n_features)))

    @classmethod
    def from_state(cls, state: StateReader, n_features: int) -> "ValueStats":
        """Read them from a model file."""
        stats = cls(*(state.floats(name, (n_features,), at_least=0) for name in cls._fields))
        is_possible = stats.sum_log2 <= 1024 * np.maximum(stats.n_nonzero, 1)
        state.require("sum_log2", is_possible.all(), "a sum of logarithms of finite numbers")
        return stats

    def merge(self, later: "ValueStats") -> "ValueStats":
        """Add those of more data, which may have further features at the end."""
        max_abs, sum_log2, n_nonzero = (pad_rows(values, len(later.n_nonzero)) for values in self)
        return ValueStats(
            np.maximum(max_abs, later.max_abs),
            sum_log2 + later.sum_log2,
            n_nonzero + later.n_nonzero,
        )


class FeatureStats(NamedTuple):
    """Statistics of all the training data so far.

    Attributes
    ----------
    sparse : ValueStats
    vectors : dict of str to ValueStats
        For the columns of each key's vectors.
    sum_of_squares : float
        Of all values, counting each as at most 1.
    n_tokens : int
    """

    sparse: ValueStats
    vectors: dict[str, ValueStats]
    sum_of_squares: float
    n_tokens: int

    @classmethod
    def of(cls, corpus: Corpus, features: Array, sparse: ValueStats) -> "FeatureStats":
        """Complete the sparse features' statistics, from samples of the corpus."""
        sum_of_squares = sparse.n_nonzero.sum()
        if len(corpus.values):
            stride = len(corpus.values) // 50_000 * 2 + 1
            sample = corpus.values[::stride][features[corpus.ids[::stride]] >= 0]
            sum_of_squares = stride * np.square(np.clip(sample, -1, 1)).sum()
        vectors = {}
        for key, (_, rows) in corpus.vectors.items():
            sample = np.abs(rows[:: len(rows) // 2000 + 1], dtype=np.float64)
            vectors[key] = ValueStats(
                max_abs=np.maximum(rows.max(axis=0), -rows.min(axis=0)).astype(np.float64),
                sum_log2=np.log2(np.maximum(sample, 1)).sum(axis=0),
                n_nonzero=(sample > 0).sum(axis=0, dtype=np.float64),
            )
            sum_of_squares += len(rows) * np.square(np.minimum(sample, 1)).sum(axis=1).mean()
        return cls(sparse, vectors, float(sum_of_squares), corpus.n_tokens)

    @classmethod
    def from_state(
        cls, state: StateReader, n_features: int, widths: Mapping[str, int]
    ) -> "FeatureStats":
        """Undo `to_state`, for so many sparse features and for vectors of these widths."""
        vectors = state.section("vectors")
        return cls(
            ValueStats.from_state(state.section("features"), n_features),
            {
                key: ValueStats.from_state(vectors.section(key), width)
                for key, width in widths.items()
                if vectors.has(key)
            },
            state.number("sum_of_squares", at_least=0),
            state.integer("n_tokens", at_least=1),
        )

    def to_state(self) -> State:
        """Give them for a model file."""
        return {
            "features": self.sparse._asdict(),
            "vectors": {key: stats._asdict() for key, stats in self.vectors.items()},
            "sum_of_squares": self.sum_of_squares,
            "n_tokens": self.n_tokens,
        }

    def merge(self, later: "FeatureStats") -> "FeatureStats":
        """Add those of more data, in which our features have the same numbers."""
        vectors = dict(self.vectors)
        for key, stats in later.vectors.items():
            vectors[key] = vectors[key].merge(stats) if key in vectors else stats
        return FeatureStats(
            self.sparse.merge(later.sparse),
            vectors,
            self.sum_of_squares + later.sum_of_squares,
            self.n_tokens + later.n_tokens,
        )

    def take(self, features: Array) -> "FeatureStats":
        """Select sparse features."""
        return self._replace(sparse=ValueStats(*(values[features] for values in self.sparse)))

    def renumber(self, numbers: Array, n_features: int) -> "FeatureStats":
        """Move sparse feature i to ``numbers[i]``, among so many."""
        sparse = ValueStats.zeros(n_features)
        for new, old in zip(sparse, self.sparse, strict=True):
            new[numbers] = old
        return self._replace(sparse=sparse)


class FeatureScaler:
    """Multiplies each feature by a power of two that brings its values within [-1, 1].

    An optimiser then sees a timestamp as it sees any other feature. This only conditions the
    problem: the penalty is still on the weights of the raw values, so the optimum is the same.

    Attributes
    ----------
    sparse_scales : ndarray of shape (n_features,)
    vector_scales : dict of str to ndarray
        Those factors.
    small_value_unit : float
        1, or if all values are small, a power of two of about their size.
    mean_squared_norm : float
        Of a token's features, in that unit.
    """

    def __init__(self, stats: FeatureStats, pattern: SparsityPattern) -> None:
        self._pattern, self._sparse = pattern, stats.sparse
        self._vectors = {
            key: stats.vectors.get(key) or ValueStats.zeros(width)
            for key, width in pattern.widths.items()
        }
        self.sparse_scales = _scales(self._sparse)
        self.vector_scales = {key: _scales(values) for key, values in self._vectors.items()}
        squared_norm, self.small_value_unit = stats.sum_of_squares / stats.n_tokens, 1.0
        if squared_norm:
            self.small_value_unit = 2.0 ** np.clip(np.ceil(np.log2(squared_norm) / 2), -30, 0)
        self.mean_squared_norm = squared_norm / self.small_value_unit**2

    def weight_scales(self) -> Array:
        """Give the factor of each weight's feature."""
        return self._for_each_weight(_scales)

    def typical_values(self) -> Array:
        """Give the typical scaled value of each weight's feature."""
        return self._for_each_weight(_typical_values)

    def _for_each_weight(self, measure: Callable[[ValueStats], Array]) -> Array:
        parts = [np.repeat(measure(self._sparse), np.diff(self._pattern.indptr))]
        for key, (_, n_columns) in self._pattern.shapes.items():
            parts.append(np.repeat(measure(self._vectors[key]), n_columns))
        return np.concatenate(parts)


def _scales(stats: ValueStats) -> Array:
    return as_input(np.exp2(-np.ceil(np.log2(np.maximum(stats.max_abs, 1)))), np.float64)


def _typical_values(stats: ValueStats) -> Array:
    """Give the geometric mean, in which values below 1 count as 1, after scaling."""
    return np.exp2(stats.sum_log2 / np.maximum(stats.n_nonzero, 1)) * _scales(stats)
