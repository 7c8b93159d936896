"""The inner loop of the structured perceptron: decode a sequence, and correct a mistake."""

from typing import NamedTuple

import numpy as np

from skseq._jit import Array, inline, kernel
from skseq._jit.memory import prefetch
from skseq._jit.products import multiply_row
from skseq._jit.vector import cell, lanes, load, short_loop, store
from skseq.chain import viterbi
from skseq.corpus import restrict_scores
from skseq.linear._update_rules import PendingUpdate, UpdateRule, collect_or_release, size_update
from skseq.linear._weights import sparse_scores


class DataArrays(NamedTuple):
    """The training data."""

    offsets: Array
    sample_weight: Array
    # As in a Corpus, with each name's feature and its location in `Weights.scoring_tables`.
    token_offsets: Array
    ids: Array
    values: Array
    features: Array
    locations: Array
    # Each token's row of `vectors`, or -1.
    vector_of_token: Array
    vectors: Array
    # Token t may have the labels ``labels[label_ends[t]:label_ends[t + 1]]``.
    label_ends: Array
    labels: Array


class WeightArrays(NamedTuple):
    """The weights, and the copies of them that scoring and decoding read."""

    current: Array
    # The sum of each change times the number of its update. After n updates, the mean of the
    # weights is ``current - timed_updates / n``.
    timed_updates: Array
    # A value is multiplied twice by its weight's scale on its way into an update.
    scales: Array
    indptr: Array
    columns: Array
    padded_rows: Array
    vector_matrix: Array
    transition_places: Array
    leaving: Array
    arriving: Array
    source_ends: Array
    sources: Array
    pending: PendingUpdate


@inline
def _update_weight(weights: WeightArrays, w: int, change: float, time: int) -> float:
    """Change one weight, and give its new value."""
    if len(weights.pending.changes):
        change = collect_or_release(weights.pending, w, change)
    weights.current[w] += change
    weights.timed_updates[w] += change * time
    return weights.current[w]


@inline
def _update_token(
    data: DataArrays, weights: WeightArrays, t: int, label: int, size: float, time: int
) -> None:
    """Add `size` times a token's values to their weights for a label, where they have them."""
    for k in range(data.token_offsets[t], data.token_offsets[t + 1]):
        name = data.ids[k]
        f, value = data.features[name], data.values[k] if len(data.values) else 1.0
        if f < 0:
            continue
        low, high = np.int64(weights.indptr[f]), np.int64(weights.indptr[f + 1])
        # A feature's columns are sorted, so this label is among its first label + 1.
        for w in range(min(low + label, high - 1), low - 1, -1):
            short_loop()
            if weights.columns[w] == label:
                change = value * weights.scales[w] * weights.scales[w] * size
                new = _update_weight(weights, w, change, time)
                if data.locations[name, 1] < 0:
                    weights.padded_rows[data.locations[name, 0], label] = new
            if weights.columns[w] <= label:
                break
    n_labels, row = weights.arriving.shape[1], data.vector_of_token[t]
    if row >= 0:
        for k in range(len(weights.vector_matrix)):
            w = len(weights.columns) + k * n_labels + label
            change = data.vectors[row, k] * weights.scales[w] * weights.scales[w] * size
            weights.vector_matrix[k, label] = _update_weight(weights, w, change, time)


@inline
def _update_transition(
    weights: WeightArrays, previous: int, label: int, size: float, time: int
) -> None:
    n_labels, place = weights.arriving.shape[1], weights.transition_places[previous, label]
    if place >= 0:
        new = _update_weight(weights, np.int64(place), size, time)
        if label < n_labels:
            weights.leaving[previous, label] = new
        if previous < n_labels:
            weights.arriving[label, previous] = new


@inline
def _update_paths(
    data: DataArrays,
    weights: WeightArrays,
    first_token: int,
    paths: Array,
    length: int,
    size: float,
    time: int,
) -> None:
    """Move the weights toward ``paths[0]`` and away from ``paths[1]``, where those differ."""
    boundary = weights.arriving.shape[1]
    for t in range(length + 1):
        labels_differ = t < length and paths[0, t] != paths[1, t]
        if not (labels_differ or (t > 0 and paths[0, t - 1] != paths[1, t - 1])):
            continue
        for path in range(2):
            previous = np.int64(paths[path, t - 1]) if t > 0 else boundary
            label = np.int64(paths[path, t]) if t < length else boundary
            change = size if path == 0 else -size
            _update_transition(weights, previous, label, change, time)
            if labels_differ:
                _update_token(data, weights, first_token + t, label, change, time)


@inline
def _best_single_label(scores: Array, weights: WeightArrays) -> int:
    """Give the best label for a sequence of one token, or -1."""
    n_labels, best, best_score = weights.arriving.shape[1], -1, -np.inf
    for j in range(n_labels):
        start_and_stop = cell(weights.leaving, n_labels, j) + cell(weights.arriving, n_labels, j)
        if cell(scores, 0, j) + start_and_stop > best_score:
            best, best_score = j, cell(scores, 0, j) + start_and_stop
    return best


@inline
def _prefetch_sequences(data: DataArrays, weights: WeightArrays, now: int, following: int) -> None:
    """Start loading this sequence's weights, and the locations of the following one's."""
    ends, offsets = data.token_offsets, data.offsets
    low, high = ends[offsets[following]], ends[offsets[following + 1]]
    if len(weights.padded_rows) == len(weights.indptr) - 1:  # then only the entries are slow
        for k in range(low, high + 8, 8):
            prefetch(data.ids, k)
            prefetch(data.values, k)
        return
    for k in range(np.uint64(low), np.uint64(high)):
        short_loop()
        prefetch(data.locations, 2 * np.int64(data.ids[k]))
    for k in range(np.uint64(ends[offsets[now]]), np.uint64(ends[offsets[now + 1]])):
        short_loop()
        first = np.int64(data.locations[np.uint32(data.ids[k]), 0])
        prefetch(weights.current, first)
        prefetch(weights.columns, first)


@kernel
def train_on_sequences(
    sequences: Array,
    n_updates: int,
    n_labels: int,
    tie_margin: float,
    rule: UpdateRule,
    data: DataArrays,
    weights: WeightArrays,
    buffer: Array,
) -> tuple[float, bool]:
    """Give the weighted number of wrong tokens, and whether a score overflowed.

    `buffer` has a row of scores for each token of the longest sequence, and a spare one.
    """
    spare_row, ends, labels = len(buffer) - 1, data.label_ends, data.labels
    paths, bounds = np.empty((2, spare_row), np.int32), np.zeros(2, np.int64)
    tables = weights.leaving, weights.arriving, weights.source_ends, weights.sources
    unscaled = np.float64(1)
    total_wrong = 0.0
    for i in range(len(sequences)):
        s = sequences[i]
        _prefetch_sequences(data, weights, s, sequences[(i + 1) % len(sequences)])
        low, high = data.offsets[s], data.offsets[s + 1]
        length = bounds[1] = high - low
        scores, gold, predicted = buffer[:length], paths[0, :length], paths[1, :length]

        sparse_scores(
            data.token_offsets[low : high + 1],
            data.ids,
            data.values,
            data.locations,
            weights.padded_rows,
            weights.columns,
            weights.current,
            scores,
        )
        for t in range(low, high):
            if data.vector_of_token[t] >= 0:
                row = data.vector_of_token[t]
                multiply_row(data.vectors, row, weights.vector_matrix, buffer, spare_row)
                for j in range(0, buffer.shape[1], lanes(buffer)):
                    store(scores, t - low, j, load(scores, t - low, j) + load(buffer, spare_row, j))
            for k in range(ends[t], ends[t + 1]):
                scores[t - low, labels[k]] -= tie_margin

        if length == 1:  # as every row of a classifier is
            predicted[0] = _best_single_label(scores, weights)
            if predicted[0] < 0:
                return total_wrong, True
        elif viterbi(scores, bounds, *tables, unscaled, predicted) >= 0:
            return total_wrong, True

        n_wrong, is_complete = 0, True
        for t in range(low, high):
            is_wrong = ends[t] < ends[t + 1]
            for k in range(ends[t], ends[t + 1]):
                is_wrong &= labels[k] != predicted[t - low]
                gold[t - low] = labels[k]
            n_wrong += is_wrong
            is_complete &= ends[t + 1] == ends[t] + 1
        if n_wrong == 0:
            continue
        if not is_complete:  # the best path that agrees with the labels stands in for the truth
            restricted = scores.copy()
            restrict_scores(scores, ends[low : high + 1], labels, n_labels, restricted)
            if viterbi(restricted, bounds, *tables, unscaled, gold) >= 0:
                return total_wrong, True

        total_wrong += n_wrong * data.sample_weight[s]
        # Under a rule the first round only collects the update, and the second applies it.
        weights.pending.n_touched[0] = 0
        n_rounds = 2 if len(weights.pending.changes) else 1
        for update_round in range(n_rounds):
            if update_round == 1:
                size_update(weights.pending, rule, weights.current, weights.scales, n_wrong)
            _update_paths(data, weights, low, paths, length, data.sample_weight[s], n_updates + i)
    return total_wrong, False
