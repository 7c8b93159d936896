"""An HMM's parameters, inference with them, and their EM step."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from skseq._jit import Array, as_input, kernel, padded_width
from skseq.chain import Chain, CheckpointedChain, NoPathError
from skseq.corpus import Labels
from skseq.emissions import Emission, log, one_hot
from skseq.learn import add, cut_blocks

Answer = TypeVar("Answer")

# A sequence with more scores than the first is handled in segments of the second.
LONG_CELLS, SEGMENT_CELLS = 1 << 23, 1 << 20


class Run(NamedTuple):
    """Some sequences from number `first` on, encoded: in one segment, or just one in several."""

    first: int
    offsets: Array
    weights: Array
    segments: list[Any]


def cut_runs(X: Any, offsets: Array, weights: Array, n_components: int) -> list[Run]:
    """Cut encoded sequences into runs."""
    width, runs = padded_width(n_components, np.float64), []
    long = np.flatnonzero(np.diff(offsets) * width > LONG_CELLS).tolist()
    cuts = {cut for block in cut_blocks(offsets, n_components) for cut in block}
    for first, last in pairwise(sorted({*cuts, *long, *(s + 1 for s in long)})):
        low, high = int(offsets[first]), int(offsets[last])
        size = max(SEGMENT_CELLS // width, 1) if first in long else high - low + 1
        segments = [X[t : min(t + size, high)] for t in range(low, max(high, low + 1), size)]
        runs.append(Run(first, offsets[first : last + 1] - low, weights[first:last], segments))
    return runs or [Run(0, offsets, weights, [X])]


class Rules(NamedTuple):
    """How EM changes a model. Steps in the mask `free` gain `alpha`; a row without any is fixed."""

    free: Array
    alpha: float
    is_hard: bool
    learns_emission: bool


class Markov:
    """Probabilities of steps between states, and an emission family.

    The last row of `steps` is the start, and its last column the end, or zeros if there is none.
    Emitting `on_steps` is emitting from the states of another chain: state ``i * n_states + j``
    there is the step from i to j here.
    """

    def __init__(self, steps: Array, emission: Emission, on_steps: bool, rules: Rules) -> None:
        self.emission, self.on_steps, self.rules = emission, on_steps, rules
        self.n_states = len(steps) - 1
        self.n_components = self.n_states ** (1 + on_steps)
        self.has_end = bool(steps[:, -1].any())
        self._set_steps(steps)

    def _set_steps(self, steps: Array) -> None:
        self.steps, n = steps, self.n_states
        self.table = table = np.zeros((self.n_components + 1,) * 2) if self.on_steps else steps
        if self.on_steps:
            table[:-1, :-1] = np.tile(
                (np.eye(n)[:, :, None] * steps[:n, :n]).reshape(n, -1), (n, 1)
            )
            table[-1, :-1] = (steps[n, :n, None] * steps[:n, :n]).ravel()
            table[:, -1] = [*np.tile(steps[:n, n], n), steps[n, :n] @ steps[:n, n]]
        stop = log(table[:-1, -1]) if self.has_end else None
        self.chain = Chain(log(table[:-1, :-1]), log(table[-1, :-1]), stop)

    def by_state(self, probabilities: Array) -> Array:
        """Sum the components' columns by the state that each is, or enters."""
        shape = len(probabilities), self.n_components // self.n_states, self.n_states
        return probabilities.reshape(shape).sum(axis=1)

    def scores(self, X: Any) -> Array:
        """Give the log probabilities of encoded observations, in padded rows."""
        return self.emission.padded_scores(X, self.n_components)

    def ask(self, run: Run, question: Callable[[CheckpointedChain], Answer]) -> Answer:
        """Answer a question about a run, or say which of its sequences is impossible."""
        n_segments = len(run.segments)
        try:
            return question(
                CheckpointedChain(
                    self.chain, lambda i: self.scores(run.segments[i]), n_segments, run.offsets
                )
            )
        except NoPathError as error:
            raise ValueError(
                f"X, sequence {run.first + error.sequence}: the model gives it probability zero"
            ) from None

    def expect(self, run: Run) -> tuple[float, tuple[Array, Any]]:
        """Give a run's log-likelihood, or that of its best paths, and the counts to learn from."""
        statistics, emitted = None, 0.0

        def use_marginals(i: int, marginals: Array) -> None:
            nonlocal statistics
            if self.rules.learns_emission:
                statistics = add(statistics, self.emission.summarise(run.segments[i], marginals))

        def use_path(i: int, scores: Array, path: Array) -> None:
            nonlocal emitted
            lengths = np.diff(run.offsets) if len(run.segments) == 1 else len(path)
            weights = np.repeat(run.weights, lengths)
            emitted += (scores[np.arange(len(path)), path] * weights).sum()
            use_marginals(i, one_hot(path, self.n_components, weights))

        if self.rules.is_hard:
            path = self.ask(run, lambda found: found.viterbi(use_path))
            labels = Labels(np.arange(self.n_components), path, run.offsets)
            counts = labels.count_transitions(run.weights, 1)
            counts[:, -1] *= self.has_end
            return emitted + weighted_logs(counts, self.table), (counts, statistics)
        log_z, counts = self.ask(run, lambda found: found.smooth(run.weights, use_marginals))
        return (log_z * run.weights).sum(), (counts, statistics)

    def maximise(self, statistics: tuple[Array, Any]) -> None:
        """Set the parameters that are free."""
        counts, n = statistics[0], self.n_states
        if self.on_steps:
            visits, first, last = counts[:, :-1].sum(axis=0), counts[-1, :-1], counts[:-1, -1]
            counts = np.zeros(self.steps.shape)
            counts[:n, :n], counts[n, :n] = visits.reshape(n, n), first.reshape(n, n).sum(axis=1)
            counts[:n, n] = last.reshape(n, n).sum(axis=0)
        self._set_steps(normalised((counts + self.rules.alpha) * self.rules.free, self.steps))
        if self.rules.learns_emission:
            self.emission.update(statistics[1])

    def log_prior(self) -> float:
        """Give the part of EM's objective that smoothing stands for."""
        of_steps = weighted_logs(self.rules.alpha * self.rules.free, np.maximum(self.steps, 1e-300))
        return of_steps + (self.emission.log_prior() if self.rules.learns_emission else 0)

    def n_parameters(self) -> int:
        """Count the free parameters."""
        of_steps = np.maximum(self.rules.free.sum(axis=1) - 1, 0).sum()
        return int(of_steps + (self.emission.n_parameters() if self.rules.learns_emission else 0))

    def walk(self, uniforms: Array) -> Array:
        """Draw one sequence's components, one for each number unless it ends first."""
        sums = np.cumsum(self.table, axis=1)
        return _walk(sums / np.maximum(sums[:, -1:], 1e-300), as_input(uniforms, np.float64))


def normalised(counts: Array, otherwise: Array | float) -> Array:
    """Make each row sum to 1. One that is all zeros becomes that of `otherwise`."""
    totals = counts.sum(axis=-1, keepdims=True)
    return np.where(totals > 0, counts / np.where(totals > 0, totals, 1), otherwise)


def weighted_logs(weights: Array, probabilities: Array) -> float:
    """Sum ``weights * log(probabilities)``, where a weight of zero adds nothing."""
    return float((weights[weights > 0] * log(probabilities[weights > 0])).sum())


@kernel
def _walk(sums: Array, uniforms: Array) -> Array:
    boundary = state = len(sums) - 1
    path = np.empty(len(uniforms), np.int64)
    for t in range(len(path)):
        row, state = state, 0
        while state < boundary and sums[row, state] <= uniforms[t]:
            state += 1
        if state == boundary:
            return path[:t]
        path[t] = state
    return path
