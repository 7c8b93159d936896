"""Structure learning. Each score uses the rows in which all of its variables are observed."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import combinations
from typing import NamedTuple, TypeAlias

import networkx as nx
import numpy as np
from scipy.special import xlogy

from skseq._jit import Array
from skseq.graph._counts import DiscreteData

Edge: TypeAlias = tuple[int, int]

# Hill climbing goes on for this many moves that find nothing better, to get past a local optimum.
PATIENCE = 30

# No learnt structure has a larger table, or by default more parents for a variable.
_MAX_CELLS = 1 << 22
_MAX_PARENTS = 20


class _Move(NamedTuple):
    """A gain in BIC, and the edges that are toggled for it: one, or two for a reversal."""

    gain: float
    toggled: frozenset[Edge]


def chow_liu(data: DiscreteData, given: int | None = None) -> list[Edge]:
    """Give the forest of maximum mutual information, directed away from its first variables.

    That is Chow and Liu's (1968). With the class as `given`, the information is conditional on it,
    as in tree-augmented naive Bayes (Friedman, Geiger and Goldszmidt 1997).
    """
    conditions = [] if given is None else [given]
    graph = nx.Graph()
    graph.add_nodes_from(v for v in range(len(data.sizes)) if v != given)
    for pair in combinations(list(graph), 2):
        scope = [*conditions, *pair]
        if math.prod(data.shape_of(scope)) > _MAX_CELLS:
            continue
        counts = data.counts(scope)
        gain = _log_likelihood(counts) - _log_likelihood(counts.sum(axis=-2))
        if gain > 1e-9 * counts.sum():
            graph.add_edge(*pair, weight=round(gain / counts.sum(), 12))
    forest = nx.maximum_spanning_tree(graph)
    roots = [min(component) for component in nx.connected_components(forest)]
    return [edge for root in roots for edge in nx.bfs_edges(forest, root)]


def hill_climb(data: DiscreteData, max_parents: int | None) -> list[Edge]:
    """Search for the best BIC by adding, removing and reversing edges. It revisits no graph."""
    n_variables = len(data.sizes)
    total_weight = data.weights.sum()
    max_cells = min(8 * len(data.rows) + 64, _MAX_CELLS)
    parent_limit = _MAX_PARENTS if max_parents is None else max_parents
    graph = nx.empty_graph(n_variables, nx.DiGraph)

    @cache
    def family_score(child: int, parents: frozenset[int]) -> float:
        scope = [*sorted(parents), child]
        is_too_large = math.prod(data.shape_of(scope)) > max_cells or len(parents) > parent_limit
        if parents and is_too_large:
            return -np.inf
        return _bic_gain(data.counts(scope), total_weight)

    def toggle_gains(child: int) -> list[float]:
        parents = frozenset(graph.pred[child])
        score = family_score(child, parents)
        return [
            -np.inf if v == child else family_score(child, parents ^ {v}) - score
            for v in range(n_variables)
        ]

    # gains[u, v] is the gain from adding the edge u -> v, or from removing it if it is there.
    gains = np.array([toggle_gains(child) for child in range(n_variables)]).T
    edges: frozenset[Edge] = frozenset()
    best_edges = edges
    visited = {edges}
    score = best_score = 0.0
    n_without_gain = 0
    while n_without_gain < PATIENCE:
        for move in _ranked_moves(graph, gains):
            if edges ^ move.toggled not in visited and _stays_acyclic(graph, move.toggled):
                break
        else:
            break
        edges ^= move.toggled
        visited.add(edges)
        graph.remove_edges_from(move.toggled - edges)
        graph.add_edges_from(move.toggled & edges)
        for _, child in move.toggled:
            gains[:, child] = toggle_gains(child)
        score += move.gain
        n_without_gain += 1
        if score > best_score + 1e-9 * total_weight:
            best_edges, best_score = edges, score
            n_without_gain = 0
    return sorted(best_edges)


def _bic_gain(counts: Array, total_weight: float) -> float:
    """Give the BIC of a table's last variable with the others as parents, less that with none.

    Both use the same rows, and the gain is scaled to `total_weight`, so that missing cells favour
    no set of parents.
    """
    n_observed = counts.sum()
    if not n_observed:
        return -np.inf if counts.ndim > 1 else 0.0
    n_states = counts.shape[-1]
    gain = _log_likelihood(counts) - _log_likelihood(counts.reshape(-1, n_states).sum(axis=0))
    n_added_parameters = (counts.size // n_states - 1) * (n_states - 1)
    penalty = math.log(max(n_observed, 2)) / 2 * n_added_parameters
    return (gain - penalty) * total_weight / n_observed


def _ranked_moves(graph: nx.DiGraph, gains: Array) -> Iterator[_Move]:
    """Yield the moves, best first. Of these, only a reversal can close a cycle."""
    has_edge = np.zeros(gains.shape, bool)
    is_descendant = np.zeros(gains.shape, bool)  # [v, u] says whether a path leads from u to v
    for v in nx.topological_sort(graph):
        for u in graph.pred[v]:
            has_edge[u, v] = is_descendant[v, u] = True
            is_descendant[v] |= is_descendant[u]
    # An edge against an existing one reverses it. Against a longer path, it would close a cycle.
    move_gains = np.where(has_edge.T, gains + gains.T, np.where(is_descendant, -np.inf, gains))
    remaining = move_gains.round(7)  # so that ties go by position, and not by rounding error
    while True:
        u, v = divmod(int(remaining.argmax()), len(gains))
        if not remaining[u, v] > -np.inf:
            return
        remaining[u, v] = -np.inf
        toggled = [(u, v), (v, u)] if has_edge[v, u] else [(u, v)]
        yield _Move(move_gains[u, v], frozenset(toggled))


def _stays_acyclic(graph: nx.DiGraph, toggled: frozenset[Edge]) -> bool:
    remainder = nx.restricted_view(graph, [], toggled)
    added = [(u, v) for u, v in toggled if not graph.has_edge(u, v)]
    return not any(nx.has_path(remainder, v, u) for u, v in added)


def _log_likelihood(counts: Array) -> float:
    """Give the maximum log-likelihood of a table's last variable, given the others."""
    totals = counts.sum(axis=-1)
    return float(xlogy(counts, counts).sum() - xlogy(totals, totals).sum())
