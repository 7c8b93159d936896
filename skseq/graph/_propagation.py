"""Loopy belief propagation on numbered variables, in logarithms (Kschischang and others 2001).

Each place in a factor's scope has a *slot* with the factor's message. A state's belief is kept as
the sum of its finite messages and the number of the others, so that one can be taken out again.
"""

import math
from collections.abc import Callable, Sequence
from itertools import chain

import networkx as nx
import numpy as np
from scipy.special import entr

from skseq._jit import Array, inline, kernel, offsets_of

Messenger = Callable[[list[Array], bool], Sequence[Array]]


class Propagation:
    """Messages for factors that are tables of logarithms, or functions that give their own."""

    def __init__(
        self,
        sizes: list[int],
        scopes: Sequence[Sequence[int]],
        factors: Sequence[Array | Messenger],
        evidence: Array,
    ) -> None:
        self._scopes, self._factors, self._sizes = scopes, factors, np.array(sizes, np.int64)
        variables = np.fromiter(chain.from_iterable(scopes), np.int64)
        tables = [np.zeros(0) if callable(factor) else factor.ravel() for factor in factors]
        self._firsts, self._slot_ends = offsets_of(sizes), offsets_of(self._sizes[variables])
        self._scope_ends = offsets_of(list(map(len, scopes)))
        self._graph = (
            self._scope_ends,
            self._firsts[variables],
            self._slot_ends,
            offsets_of(list(map(len, tables))),
            np.concatenate([np.zeros(0), *tables]),
        )
        observed = np.repeat(evidence, sizes)
        n_zeros = (observed >= 0) & (
            observed != np.arange(len(observed)) - np.repeat(self._firsts[:-1], sizes)
        )
        self._state = (
            np.zeros(self._slot_ends[-1]),
            np.zeros(len(observed)),
            n_zeros.astype(np.int64),
        )

        # Sweeps go toward the roots of a spanning forest and back, which is exact on a forest.
        graph = nx.Graph()
        graph.add_nodes_from(range(len(scopes)))
        graph.add_edges_from((f, ~v) for f, scope in enumerate(scopes) for v in scope)
        roots = [max(part) for part in nx.connected_components(graph)]
        self._is_forest = len(graph) - len(roots) == graph.number_of_edges()
        self._order = [f for layer in nx.bfs_layers(graph, roots) for f in sorted(layer) if f >= 0]

    def run(self, maximise: bool, damping: float, max_iter: int, tol: float) -> tuple[int, bool]:
        """Sweep until no message changes by `tol`; give the number of sweeps, and whether so."""
        damping, interruptible_chunks = (
            0.0 if self._is_forest else float(damping),
            self._stretches(),
        )
        for sweep in range(1, max_iter + 1):
            change, way, kept = 0.0, -1 if sweep % 2 else 1, damping * (sweep > 1)
            for stretch in interruptible_chunks[::way]:
                if callable(self._factors[stretch[0]]):
                    change = max(change, self._ask(int(stretch[0]), maximise, kept))
                else:
                    order = stretch[::way].copy()
                    change = max(change, _sweep(order, self._graph, self._state, maximise, kept))
            if sweep > 1 and (self._is_forest or change < tol * (1 - damping)):
                return sweep, True
        return max_iter, False

    def beliefs(self) -> list[Array] | None:
        """Give each variable's normalised belief; None if one has no possible state."""
        logs = np.where(self._state[2] > 0, -np.inf, self._state[1])
        found = [_normalised(own) for own in np.split(logs, self._firsts[1:-1])]
        is_possible = all(own.any() for own in found) and all(
            callable(factor) or factor.max() > -np.inf for factor in self._factors
        )
        return found[: len(self._sizes)] if is_possible else None

    def log_z(self, beliefs: list[Array]) -> float:
        """Give Bethe's estimate."""
        variables = np.fromiter(chain.from_iterable(self._scopes), np.int64)
        degrees, total = np.bincount(variables, minlength=len(beliefs)), 0.0
        for f, factor in enumerate(self._factors):
            if callable(factor):
                raise ValueError("log Z needs every factor to be a table")
            belief = _normalised(self._joint(f))
            total += (belief[belief > 0] * factor[belief > 0]).sum() + entr(belief).sum()
        return float(
            total + sum((1 - n) * entr(b).sum() for n, b in zip(degrees, beliefs, strict=False))
        )

    def decode(self, beliefs: list[Array]) -> list[int]:
        """Choose states table by table, so that ties are broken in the same way throughout."""
        chosen: dict[int, int] = {}
        for f in self._order:
            if not callable(self._factors[f]):
                rest = self._joint(f)[tuple(chosen.get(v, slice(None)) for v in self._scopes[f])]
                if rest.max() > -np.inf:
                    free = [v for v in self._scopes[f] if v not in chosen]
                    chosen.update(
                        zip(
                            free, map(int, np.unravel_index(rest.argmax(), rest.shape)), strict=True
                        )
                    )
        return [chosen.get(v, int(belief.argmax())) for v, belief in enumerate(beliefs)]

    def _stretches(self) -> list[Array]:
        """Cut the order into runs of tables, and single other factors."""
        own = np.flatnonzero([callable(self._factors[f]) for f in self._order])
        parts = np.split(np.array(self._order, np.int64), np.column_stack([own, own + 1]).ravel())
        return [part for part in parts if len(part)]

    def _bounds(self, f: int) -> Array:
        ends = self._slot_ends[self._scope_ends[f] : self._scope_ends[f + 1] + 1]
        return ends - ends[0]

    def _incoming(self, f: int) -> list[Array]:
        flat = np.empty((bounds := self._bounds(f))[-1])
        _gather(f, self._graph, self._state, flat)
        return np.split(flat, bounds[1:-1])[: len(bounds) - 1]

    def _joint(self, f: int) -> Array:
        return sum(np.ix_(*self._incoming(f)), self._factors[f])  # type: ignore[arg-type]

    def _ask(self, f: int, maximise: bool, damping: float) -> float:
        incoming, messenger = self._incoming(f), self._factors[f]
        assert callable(messenger)
        messages = [np.asarray(own, np.float64) for own in messenger(incoming, maximise)]
        if [own.shape for own in messages] != [own.shape for own in incoming]:
            raise ValueError(f"factor {f} must give a message shaped like each that it is given")
        if not (flat := np.concatenate([np.zeros(0), *messages])).max(initial=0) < np.inf:
            raise ValueError(f"factor {f} gave a message that holds NaN or +inf")
        return _scatter(f, self._graph, self._state, flat, damping)


def _normalised(logs: Array) -> Array:
    if (peak := logs.max(initial=-np.inf)) == -np.inf:
        return np.zeros(logs.shape)
    return np.asarray((values := np.exp(logs - peak)) / values.sum())


@kernel
def _gather(f: int, graph: tuple[Array, ...], state: tuple[Array, ...], incoming: Array) -> None:
    """Write the messages into a factor end to end: its variables' beliefs, less its own."""
    (scope_ends, firsts, slot_ends, _, _), (messages, totals, n_zeros) = graph, state
    for slot in range(scope_ends[f], scope_ends[f + 1]):
        for i in range(slot_ends[slot], slot_ends[slot + 1]):
            at, is_zero = firsts[slot] + i - slot_ends[slot], messages[i] == -np.inf
            rest = totals[at] if is_zero else totals[at] - messages[i]
            incoming[i - slot_ends[scope_ends[f]]] = -np.inf if n_zeros[at] > is_zero else rest


@kernel
def _scatter(
    f: int, graph: tuple[Array, ...], state: tuple[Array, ...], outgoing: Array, damping: float
) -> float:
    """Damp and store a factor's messages, each with a peak of 0; give the largest change.

    A tiny value counts by its relative change if other messages make its state likely.
    """
    (scope_ends, firsts, slot_ends, _, _), (messages, totals, n_zeros) = graph, state
    change, base = 0.0, slot_ends[scope_ends[f]]
    for slot in range(scope_ends[f], scope_ends[f + 1]):
        peak = likeliest = -np.inf
        for i in range(slot_ends[slot], slot_ends[slot + 1]):
            at = firsts[slot] + i - slot_ends[slot]
            likeliest = likeliest if n_zeros[at] else max(likeliest, totals[at])
            if damping and messages[i] > -np.inf:
                outgoing[i - base] = (1 - damping) * outgoing[i - base] + damping * messages[i]
            peak = max(peak, outgoing[i - base])
        for i in range(slot_ends[slot], slot_ends[slot + 1]):
            at, old = firsts[slot] + i - slot_ends[slot], messages[i]
            # Loops can drive a message toward zero without end, which would swamp the totals.
            new = max(outgoing[i - base] - peak, -1e6) if outgoing[i - base] > -np.inf else -np.inf
            if not n_zeros[at]:
                change = max(change, min(abs(new - old), 1) * math.exp(totals[at] - likeliest))
            totals[at] += (new if new > -np.inf else 0.0) - (old if old > -np.inf else 0.0)
            n_zeros[at] += np.int64(new == -np.inf) - np.int64(old == -np.inf)
            messages[i], change = new, max(change, abs(math.exp(new) - math.exp(old)))
    return change


@inline
def _visit(
    table: Array, ends: Array, incoming: Array, peaks: Array, sums: Array, at: Array
) -> None:
    """Go through a table's cells, raising each state's `peaks`, or adding to its `sums` if any."""
    n = len(ends) - 1
    for i in range(n):
        at[i] = ends[i] - ends[0]
    for value in table:
        n_zeros = 0
        for i in range(n):
            n_zeros += incoming[at[i]] == -np.inf
            value += incoming[at[i]] if incoming[at[i]] > -np.inf else 0.0
        for i in range(n if value > -np.inf else 0):
            is_zero = incoming[at[i]] == -np.inf
            if n_zeros == is_zero:
                rest = value if is_zero else value - incoming[at[i]]
                if len(sums):
                    sums[at[i]] += math.exp(rest - peaks[at[i]])
                else:
                    peaks[at[i]] = max(peaks[at[i]], rest)
        for i in range(n - 1, -1, -1):
            at[i] += 1
            if at[i] < ends[i + 1] - ends[0]:
                break
            at[i] = ends[i] - ends[0]


@kernel
def _sweep(
    order: Array, graph: tuple[Array, ...], state: tuple[Array, ...], maximise: bool, damping: float
) -> float:
    scope_ends, _, slot_ends, table_ends, tables = graph
    change = 0.0
    for f in order:
        ends, table = (
            slot_ends[scope_ends[f] : scope_ends[f + 1] + 1],
            tables[table_ends[f] : table_ends[f + 1]],
        )
        space, at = np.zeros((3, ends[-1] - ends[0])), np.empty(len(ends), np.int64)
        incoming, peaks, sums = space[0], space[1], space[2]
        for i in range(len(peaks)):
            peaks[i] = -np.inf
        _gather(f, graph, state, incoming)
        _visit(table, ends, incoming, peaks, sums[:0], at)
        if not maximise:
            _visit(table, ends, incoming, peaks, sums, at)
            for i in range(len(peaks)):
                peaks[i] += math.log(sums[i])
        change = max(change, _scatter(f, graph, state, peaks, damping))
    return change
