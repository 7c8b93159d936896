"""Passes over a training corpus that find its features, and the columns that each occurs with."""

import numpy as np

from skseq._jit import Array, kernel


@kernel
def survey(ids: Array, values: Array, n_names: int) -> tuple[Array, Array, Array, Array]:
    """List the names with a non-zero value as they first occur, with counts, peaks and log sums."""
    used = np.empty(n_names, np.int32)
    counts = np.zeros(n_names, np.int64)
    peaks, logs = np.zeros(n_names), np.zeros(n_names)
    n_used = 0
    for k in range(len(ids)):
        if len(values):
            if values[k] == 0:
                continue
            if abs(values[k]) > 1:
                peaks[ids[k]] = max(peaks[ids[k]], abs(values[k]))
                logs[ids[k]] += np.log2(abs(values[k]))
        if counts[ids[k]] == 0:
            used[n_used] = ids[k]
            n_used += 1
        counts[ids[k]] += 1
    return used[:n_used], counts, peaks, logs


@kernel
def seen_pairs(
    token_offsets: Array,
    ids: Array,
    values: Array,
    features: Array,
    tokens: Array,
    columns: Array,
    reach: Array,
) -> tuple[Array, Array]:
    """List each feature's columns below its `reach`. As `columns` rise, a new one is a new pair."""
    n_features, most = len(reach), 0
    for t in tokens:
        most += token_offsets[t + 1] - token_offsets[t]
    latest = np.full(n_features, -1, np.int32)
    found = np.empty((most, 2), np.int32)  # mostly never touched
    indptr = np.zeros(n_features + 2, np.int64)
    n_found = 0
    for i in range(len(tokens)):
        t, column = tokens[i], columns[i]
        for k in range(token_offsets[t], token_offsets[t + 1]):
            f = features[ids[k]]
            if f < 0 or latest[f] == column or column >= reach[f]:
                continue
            if len(values) == 0 or values[k] != 0:
                latest[f] = found[n_found, 1] = column
                found[n_found, 0] = f
                indptr[f + 2] += 1
                n_found += 1
    for f in range(n_features):
        indptr[f + 2] += indptr[f + 1]
    labels = np.empty(n_found, np.uint16)
    for i in range(n_found):
        labels[indptr[found[i, 0] + 1]] = found[i, 1]
        indptr[found[i, 0] + 1] += 1
    return indptr[:-1], labels
