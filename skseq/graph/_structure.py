"""Learning which variables depend on which. Each score uses the rows that have its variables."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import combinations

import networkx as nx
import numpy as np
from scipy.special import xlogy

from skseq._jit import Array
from skseq.graph._counts import Sample

Edge = tuple[int, int]

# Hill climbing goes on for this many moves that find nothing better, to get past a local optimum.
PATIENCE = 30

# No structure is given a table with more cells than this.
_MOST_CELLS = 1 << 22


def chow_liu(sample: Sample, given: int | None = None) -> list[Edge]:
    """Give the tree of most mutual information, directed away from its first variable.

    That is Chow and Liu's (1968), or `given` a class that of Friedman and others (1997).
    """
    graph, extra = nx.Graph(), [] if given is None else [given]
    graph.add_nodes_from(v for v in range(len(sample.sizes)) if v != given)
    for pair in combinations(list(graph), 2):
        if math.prod(sample.sizes[v] for v in (*extra, *pair)) <= _MOST_CELLS:
            counts = sample.counts([*extra, *pair])
            if (
                gain := _log_likelihood(counts) - _log_likelihood(counts.sum(axis=-2))
            ) > 1e-9 * counts.sum():
                graph.add_edge(*pair, weight=round(gain / counts.sum(), 12))
    tree = nx.maximum_spanning_tree(graph)
    return [
        edge for part in nx.connected_components(tree) for edge in nx.bfs_edges(tree, min(part))
    ]


def hill_climb(sample: Sample, max_parents: int | None) -> list[Edge]:
    """Add, drop or turn round the edge that is best for BIC, but never go back to a structure."""
    n, total = len(sample.sizes), sample.weights.sum()

    @cache
    def score(child: int, parents: frozenset[int]) -> float:
        scope = [*sorted(parents), child]
        n_cells = math.prod(sample.sizes[v] for v in scope)
        if parents and (
            n_cells > min(8 * len(sample.rows) + 64, _MOST_CELLS)
            or len(parents) > (20 if max_parents is None else max_parents)
        ):
            return -np.inf
        counts = sample.counts(scope)
        if not (n_seen := counts.sum()):
            return -np.inf if parents else 0.0
        # As a gain over no parents on the same rows, so that missing cells favour no family.
        gain = _log_likelihood(counts) - _log_likelihood(
            counts.reshape(-1, counts.shape[-1]).sum(axis=0)
        )
        n_further = (n_cells // counts.shape[-1] - 1) * (counts.shape[-1] - 1)
        return (gain - math.log(max(n_seen, 2)) / 2 * n_further) * total / n_seen

    def gains_for(child: int) -> list[float]:
        own = frozenset(graph.pred[child])
        return [
            score(child, own ^ {v}) - score(child, own) if v != child else -np.inf for v in range(n)
        ]

    graph = nx.empty_graph(n, nx.DiGraph)
    gains = np.array([gains_for(child) for child in range(n)]).T  # of toggling row -> column
    edges: frozenset[Edge] = frozenset()
    visited, best, height, top, n_idle = {edges}, edges, 0.0, 0.0, 0
    while n_idle < PATIENCE:
        moves = (move for move in _moves(graph, gains) if edges ^ move[1] not in visited)
        if (move := next((m for m in moves if _keeps_order(graph, m[1])), None)) is None:
            break
        height, edges, n_idle = height + move[0], edges ^ move[1], n_idle + 1
        visited.add(edges)
        for edge in move[1]:
            (graph.add_edge if edge in edges else graph.remove_edge)(*edge)
        for _, child in move[1]:
            gains[:, child] = gains_for(child)
        if height > top + 1e-9 * total:
            best, top, n_idle = edges, height, 0
    return sorted(best)


def _moves(graph: nx.DiGraph, gains: Array) -> Iterator[tuple[float, frozenset[Edge]]]:
    """Yield each move's gain and the edges that it toggles, best first. Only turns may not fit."""
    has_edge, reaches = np.zeros((2, *gains.shape), bool)
    for v in nx.topological_sort(graph):
        for u in graph.pred[v]:
            has_edge[u, v] = reaches[v, u] = True
            reaches[v] |= reaches[u]
    # Against an edge, the move turns it. Against a longer path, it would close a cycle.
    options = np.where(has_edge.T, gains + gains.T, np.where(reaches, -np.inf, gains))
    ranks = options.round(7)
    while ranks[move := divmod(int(ranks.argmax()), len(gains))] > -np.inf:
        ranks[move] = -np.inf
        yield options[move], frozenset([move, move[::-1]] if has_edge.T[move] else [move])


def _keeps_order(graph: nx.DiGraph, toggled: frozenset[Edge]) -> bool:
    rest = nx.restricted_view(graph, [], toggled)
    return not any(nx.has_path(rest, v, u) for u, v in toggled if not graph.has_edge(u, v))


def _log_likelihood(counts: Array) -> float:
    """Give that of the last variable given the others, at its maximum."""
    totals = counts.sum(axis=-1)
    return float(xlogy(counts, counts).sum() - xlogy(totals, totals).sum())
