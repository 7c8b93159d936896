"""Learning from mistakes, one sequence at a time (Collins 2002)."""

from typing import NamedTuple

import numpy as np

from skseq._jit import Array, aligned_empty, as_input, inline, kernel, padded
from skseq._jit.memory import prefetch
from skseq._jit.products import multiply_row
from skseq._jit.vector import cell, lanes, load, short_loop, store
from skseq.chain import viterbi, viterbi_tables
from skseq.corpus import Corpus, restrict_scores
from skseq.learn import stretches
from skseq.linear._pattern import Ledger, Pattern
from skseq.linear._rules import Pending, Rule, exchange, size_up
from skseq.linear._task import Task
from skseq.linear._train import Schedule, Trained, refuse_overflow
from skseq.linear._weights import Weights, sparse_scores

# The right labels must win by this share of an update, so that a tie counts as a mistake.
_TIE = 2.0**-20

# A feature's values count as if the usual one were 1, or else as if the largest were this.
_LARGEST = 16


class _Tokens(NamedTuple):
    """A corpus's entries with each name's feature and place, its vectors, and its candidates."""

    token_offsets: Array
    ids: Array
    values: Array
    features: Array
    places: Array
    row_of: Array
    rows: Array
    ends: Array
    codes: Array


class _Model(NamedTuple):
    """The weights, and the copies of them that scoring and decoding read.

    Their mean over n steps is ``weights - lags / n``. A value is multiplied twice by its weight's
    ``scales`` on its way into an update.
    """

    weights: Array
    lags: Array
    scales: Array
    indptr: Array
    labels: Array
    table: Array
    matrix: Array
    step_places: Array
    leaving: Array
    arriving: Array
    pending: Pending


def train_perceptron(
    task: Task,
    ledger: Ledger | None,
    schedule: Schedule | None,
    random: np.random.RandomState,
    average: bool,
    rule: Rule | None = None,
) -> Trained:
    """Run epochs until the last few together lower the share of wrong tokens by at most `tol`.

    With no schedule, go on with a stream for one pass. A `rule` sizes each update.
    """
    corpus, y, sample_weight = task.examples
    rows, n_steps = task.resume(ledger, 2), ledger.n_steps if ledger else 0
    tokens, model = _prepare(task, rows, rule)
    # One update moves a score by about `crowd`, which is so the natural unit of a margin.
    unit = task.examples.mean_weight()
    costs = task.costs * (task.layout.crowd()[0] + 1) * unit
    n_labelled = np.diff(np.append(0, np.cumsum(np.diff(y.ends) > 0))[y.offsets])
    used, total = np.flatnonzero(n_labelled), (n_labelled * (sample_weight / unit)).sum()
    data = (
        corpus.offsets,
        as_input(sample_weight, np.float64),
        as_input(costs, np.float64),
        _TIE * unit,
        rule or Rule(*[0.0] * 5),
    )
    longest = np.diff(corpus.offsets).max()
    scores = aligned_empty(longest + 1, model.table.shape[1], np.float64)
    work = (task.layout.n_values + corpus.n_tokens * scores.shape[1]) * scores.shape[1]

    def weights() -> Array:
        if not average:
            return rows[0].copy()
        # With digits to spare sums are exact, so a temperature cannot tip a tie by rounding.
        mantissas, exponents = np.frexp(rows[0] - rows[1] / n_steps)
        return np.ldexp(np.round(mantissas * 2**21), exponents - 21)

    losses: list[float] = []
    converged = False
    while not converged and len(losses) < (schedule.max_iter if schedule else 1):
        wrong = 0.0
        for order in stretches(random.permutation(used), work):
            more, failed = _train_on(order, n_steps, *data, tokens, model, scores)
            refuse_overflow(np.inf if failed else more)
            wrong, n_steps = wrong + more, n_steps + len(order)
        losses.append(wrong / unit / total)
        if schedule:
            gain = min(losses[: -schedule.patience], default=np.inf) - min(losses)
            converged = schedule.watch(losses[-1], weights) or gain <= schedule.tol
    refuse_overflow(rows)
    return Trained(weights(), losses, bool(converged), task.ledger(rows, unit, n_steps))


def _prepare(task: Task, rows: Array, rule: Rule | None) -> tuple[_Tokens, _Model]:
    (corpus, y, _), layout, edges = task[:3]
    pattern, n = layout.pattern, edges.n_labels
    table, places = Weights(pattern, rows[0, : layout.size], n).shortcuts
    features = layout.features_of(corpus)
    entries = (corpus.token_offsets, corpus.ids, corpus.values, features, places[features])
    truth = as_input(y.ends, np.int64), as_input(y.codes, np.int32)
    tokens = _Tokens(*entries, *_joined_vectors(corpus, pattern), *truth)

    scales = task.units() / np.exp2(np.round(np.log2(task.usual_values(1 / _LARGEST))))
    scales /= task.small_values()
    matrix = padded(rows[0, len(pattern.labels) : layout.size].reshape(-1, n), np.float64, 0)
    step_places = np.where(edges.places() >= 0, edges.places() + layout.size, -1)
    decoding = viterbi_tables(edges.pair_scores(rows[0, layout.size :]))
    tables = pattern.indptr, pattern.labels, table, matrix, step_places, *decoding
    return tokens, _Model._make((rows[0], rows[1], scales, *tables, Pending.of(rule, len(scales))))


def _joined_vectors(corpus: Corpus, pattern: Pattern) -> tuple[Array, Array]:
    """Lay all keys' vectors side by side, and give each token's row or -1."""
    row_of = np.full(corpus.n_tokens, -1)
    for owners, _ in corpus.vectors.values():
        row_of[owners] = 0
    row_of[row_of == 0] = np.arange(np.count_nonzero(row_of == 0))
    if len(pattern.shapes) == len(corpus.vectors) == 1:
        return row_of, next(iter(corpus.vectors.values())).rows
    blocks = {key: np.zeros((row_of.max() + 1, shape[0])) for key, shape in pattern.shapes.items()}
    for key, (owners, rows) in corpus.vectors.items():
        blocks[key][row_of[owners]] = rows
    return row_of, as_input(np.hstack([np.zeros((row_of.max() + 1, 0)), *blocks.values()]), float)


@inline
def _move(model: _Model, w: int, change: float, step: int) -> float:
    """Change one weight at this step, and give its new value."""
    if len(model.pending.changes):
        change = exchange(model.pending, w, change)
    model.weights[w] += change
    model.lags[w] += change * step
    return model.weights[w]


@inline
def _move_token(tokens: _Tokens, model: _Model, t: int, label: int, size: float, step: int) -> None:
    """Add `size` times a token's values to their weights for a label, where they have them."""
    for k in range(tokens.token_offsets[t], tokens.token_offsets[t + 1]):
        name = tokens.ids[k]
        f, value = tokens.features[name], tokens.values[k] if len(tokens.values) else 1.0
        if f < 0:
            continue
        low, high = np.int64(model.indptr[f]), np.int64(model.indptr[f + 1])
        for w in range(min(low + label, high - 1), low - 1, -1):  # columns rise, so it is no later
            short_loop()
            if model.labels[w] == label:
                new = _move(model, w, value * model.scales[w] * model.scales[w] * size, step)
                if tokens.places[name, 1] < 0:
                    model.table[tokens.places[name, 0], label] = new
            if model.labels[w] <= label:
                break
    n_labels, row = model.arriving.shape[1], tokens.row_of[t]
    for k in range(len(model.matrix) if row >= 0 else 0):
        w = len(model.labels) + k * n_labels + label
        change = tokens.rows[row, k] * model.scales[w] * model.scales[w] * size
        model.matrix[k, label] = _move(model, w, change, step)


@inline
def _move_step(model: _Model, before: int, label: int, size: float, step: int) -> None:
    n_labels = model.arriving.shape[1]
    if model.step_places[before, label] >= 0:
        new = _move(model, np.int64(model.step_places[before, label]), size, step)
        if label < n_labels:
            model.leaving[before, label] = new
        if before < n_labels:
            model.arriving[label, before] = new


@inline
def _correct(
    tokens: _Tokens, model: _Model, low: int, right: Array, wrong: Array, size: float, step: int
) -> None:
    """Move the weights toward one path and away from another, where they differ."""
    boundary = good = bad = model.arriving.shape[1]
    for t in range(len(right) + 1):
        before_good, before_bad = good, bad
        good = np.int64(right[t]) if t < len(right) else boundary
        bad = np.int64(wrong[t]) if t < len(right) else boundary
        for side in range(2 if good != bad or before_good != before_bad else 0):
            label, change = bad if side else good, -size if side else size
            _move_step(model, before_bad if side else before_good, label, change, step)
            if good != bad:
                _move_token(tokens, model, low + t, label, change, step)


@inline
def _best_alone(scores: Array, model: _Model) -> int:
    """Give the best label for a sequence of one token, or -1."""
    n_labels, best, top = model.arriving.shape[1], -1, -np.inf
    for j in range(n_labels):
        ends = cell(model.leaving, n_labels, j) + cell(model.arriving, n_labels, j)
        if cell(scores, 0, j) + ends > top:
            best, top = j, cell(scores, 0, j) + ends
    return best


@inline
def _fetch(tokens: _Tokens, model: _Model, offsets: Array, soon: int, later: int) -> None:
    """Start loading one sequence's weights, and the places of the weights of the one after."""
    ends = tokens.token_offsets
    if len(model.table) == len(model.indptr) - 1:  # all are whole rows, and only the entries wait
        for k in range(ends[offsets[later]], ends[offsets[later + 1]] + 8, 8):
            prefetch(tokens.ids, k)
            prefetch(tokens.values, k)
        return
    for k in range(np.uint64(ends[offsets[later]]), np.uint64(ends[offsets[later + 1]])):
        short_loop()
        prefetch(tokens.places, 2 * np.int64(tokens.ids[k]))
    for k in range(np.uint64(ends[offsets[soon]]), np.uint64(ends[offsets[soon + 1]])):
        short_loop()
        first = np.int64(tokens.places[np.uint32(tokens.ids[k]), 0])
        prefetch(model.weights, first)
        prefetch(model.labels, first)


@kernel
def _train_on(
    order: Array,
    n_steps: int,
    offsets: Array,
    sample_weight: Array,
    costs: Array,
    tie: float,
    rule: Rule,
    tokens: _Tokens,
    model: _Model,
    buffer: Array,
) -> tuple[float, bool]:
    """Give the weighted number of wrong tokens, and whether a score overflowed."""
    spare, n_wrong, ends, codes = len(buffer) - 1, 0.0, tokens.ends, tokens.codes
    paths, bounds = np.empty((2, spare), np.int32), np.zeros(2, np.int64)
    for i in range(len(order)):
        s = order[i]
        _fetch(tokens, model, offsets, s, order[(i + 1) % len(order)])
        low, high = offsets[s], offsets[s + 1]
        scores, right, guess = buffer[: high - low], paths[0, : high - low], paths[1, : high - low]
        entries = (tokens.token_offsets[low : high + 1], tokens.ids, tokens.values, tokens.places)
        sparse_scores(*entries, model.table, model.labels, model.weights, scores)
        for t in range(low, high):
            if tokens.row_of[t] >= 0:
                multiply_row(tokens.rows, tokens.row_of[t], model.matrix, buffer, spare)
                for j in range(0, buffer.shape[1], lanes(buffer)):
                    store(scores, t - low, j, load(scores, t - low, j) + load(buffer, spare, j))
            for k in range(ends[t], ends[t + 1]):
                scores[t - low, codes[k]] -= tie + costs[codes[k]] * (ends[t + 1] == ends[t] + 1)
        bounds[1], one = high - low, np.float64(1)
        if high == low + 1:  # as every row of a classifier is
            guess[0] = _best_alone(scores, model)
            if guess[0] < 0:
                return n_wrong, True
        elif viterbi(scores, bounds, model.leaving, model.arriving, one, guess) >= 0:
            return n_wrong, True

        n_missed, is_complete = 0, True
        for t in range(low, high):
            missed = ends[t] < ends[t + 1]
            for k in range(ends[t], ends[t + 1]):
                missed &= codes[k] != guess[t - low]
                right[t - low] = codes[k]
            n_missed, is_complete = n_missed + missed, is_complete and ends[t + 1] == ends[t] + 1
        if n_missed and not is_complete:  # the best path that fits stands in for the truth
            fitting = scores.copy()
            restrict_scores(scores, ends[low : high + 1], codes, len(costs), fitting)
            if viterbi(fitting, bounds, model.leaving, model.arriving, one, right) >= 0:
                return n_wrong, True
        if n_missed:
            n_wrong += n_missed * sample_weight[s]
            model.pending.n_touched[0] = 0
            for is_sized in range(2 if len(model.pending.changes) else 1):
                if is_sized:
                    size_up(model.pending, rule, model.weights, model.scales, n_missed)
                _correct(tokens, model, low, right, guess, sample_weight[s], n_steps + i)
    return n_wrong, False
