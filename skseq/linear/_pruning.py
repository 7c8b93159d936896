"""Dropping the small weights of a fitted linear model."""

import numpy as np

from skseq._jit import Array
from skseq.corpus import Names, Schema, Vocabulary, to_text
from skseq.linear._column_scaling import ColumnScaling
from skseq.linear._column_stats import ColumnStats
from skseq.linear._model import LinearModel
from skseq.linear._standardiser import Standardiser
from skseq.linear._weights import Weights

# By default the dropped weights hold at most this share of the sum of all squared weights. Unlike
# a fixed threshold, that does not depend on the penalty, the learner or the size of the corpus.
DROPPED_SHARE = 0.005


def prune_model(model: LinearModel, threshold: float | None, is_fixed: Array) -> LinearModel:
    """Drop the sparse weights whose standardised size is below a threshold, and unused names.

    `is_fixed`, of shape (n_sparse_features,), marks the features that must keep their weights.
    """
    pattern, standardiser, intercept = model.weights.pattern, model.standardiser, model.intercept
    values, rows = model.weights.values.copy(), pattern.rows()
    sparse = values[: len(rows)]  # a view, without the weights of vectors
    centres, scales, is_marked = _feature_units(standardiser, pattern.vocabulary)
    candidates = np.flatnonzero(~(is_fixed | is_marked)[rows] & (sparse != 0))
    sizes = np.abs(sparse[candidates]) * scales[rows[candidates]]
    dropped = candidates[sizes < (default_threshold(sizes) if threshold is None else threshold)]
    if intercept is not None:
        # The weight was on value - centre, so its part of the intercept must go with it.
        offsets = sparse[dropped] * centres[rows[dropped]]
        intercept = intercept + np.bincount(pattern.columns[dropped], offsets, len(intercept))
    sparse[dropped] = 0
    weights = Weights.without_zeros(pattern, values, model.weights.n_columns)
    if standardiser is not None:
        standardiser = _without_unused(standardiser, weights.pattern.vocabulary)
    return model._replace(weights=weights, standardiser=standardiser, intercept=intercept)


def default_threshold(sizes: Array) -> float:
    """Give the highest threshold that drops at most `DROPPED_SHARE` of the sum of squares."""
    if not sizes.any():
        return 0.0
    ascending = np.sort(sizes)
    totals = np.cumsum((ascending / ascending[-1]) ** 2)
    return float(ascending[np.searchsorted(totals, DROPPED_SHARE * totals[-1], "right")])


def are_common(vocabulary: Vocabulary, schema: Schema) -> Array:
    """Mark the commonest features of the training input, whose small weights reach many tokens."""
    common = vocabulary.find(Names.from_strings(list(schema.features)))
    return np.isin(np.arange(len(vocabulary)), common)


def may_be_real_valued(vocabulary: Vocabulary, schema: Schema) -> Array:
    """Mark the features that the schema does not show to have had only the values 0 and 1."""

    def may_be_real(name: str) -> bool:
        key = name
        while key not in schema.keys and ":" in key:
            key, _, _ = key.rpartition(":")
        return key not in schema.keys or schema.keys[key].reals > 0

    return np.array([may_be_real(to_text(name)) for name in vocabulary.names], bool)


def _feature_units(
    standardiser: Standardiser | None, vocabulary: Vocabulary
) -> tuple[Array, Array, Array]:
    """Give each feature's centre and scale, and mark those tied to a feature of presence.

    Such a pair of raw weights cancels a large offset, so neither can go alone.
    """
    n = len(vocabulary)
    if standardiser is None:
        return np.zeros(n), np.ones(n), np.zeros(n, bool)
    scaling = standardiser.features
    columns = standardiser.stats.names.find(vocabulary.names)  # -1 takes the appended value
    is_marked = np.append(scaling.has_presence, False)[columns]
    of_features, of_vectors = standardiser.presence_names()
    marks = vocabulary.find(Names.from_strings([*of_features, *of_vectors.values()]))
    is_marked[marks[marks >= 0]] = True
    return np.append(scaling.centres, 0)[columns], np.append(scaling.scales, 1)[columns], is_marked


def _without_unused(standardiser: Standardiser, vocabulary: Vocabulary) -> Standardiser:
    """Forget the sparse features that have no weights and add no other feature."""
    stats, scaling = standardiser.stats, standardiser.features
    has_weights = vocabulary.find(stats.names.names) >= 0
    kept = np.flatnonzero(has_weights | scaling.has_outliers() | scaling.has_presence)
    return Standardiser(
        stats._replace(
            names=Vocabulary(stats.names.names.take(kept)),
            features=ColumnStats(*(field[kept] for field in stats.features)),
        ),
        ColumnScaling(*(field[kept] for field in scaling)),
        standardiser.vectors,
        standardiser.has_intercept,
        standardiser.has_bias,
    )
