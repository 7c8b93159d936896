"""Pictures of networks and trees."""

from typing import Any, Self

import networkx as nx
import numpy as np

from skseq.corpus import Trees
from skseq.plot._base import COLOURS, PLAIN, Display, last_step, names_of


class NetworkDisplay(Display):
    """A network's graph. In a directed one, parents stand above their children.

    Parameters
    ----------
    graph : networkx Graph or DiGraph
    """

    def __init__(self, graph: nx.Graph) -> None:
        self.graph, self._names = graph, names_of(map(str, graph))
        is_layered = graph.is_directed() and nx.is_directed_acyclic_graph(graph)
        self._places = _layered(graph) if is_layered else _spread(graph)

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Draw a Bayesian or Markov network, or the one in a `BayesianNetworkClassifier`."""
        model = last_step(estimator)
        return cls(last_step(getattr(model, "network_", model), "to_networkx").to_networkx()).plot(
            ax
        )

    def _size(self) -> tuple[float, float]:
        width, height = np.ptp(list(self._places.values()), axis=0) + 1
        return width * (0.45 + 0.075 * min(max(map(len, self._names)), 20)), 0.8 * height

    def _bend(self, u: Any, v: Any) -> float:
        """Give the slightest bend that takes an edge clear of the other nodes."""
        ends, along = np.array([self._places[u], self._places[v]]), np.linspace(0, 1, 21)[:, None]
        others = np.array([own for node, own in self._places.items() if node not in (u, v)])
        (dx, dy), clearances = ends[1] - ends[0], {}
        for bend in (0, 0.15, -0.15, 0.3, -0.3, 0.5, -0.5) if len(others) else ():
            curve = (
                ends[0] + along * [dx, dy] + 2 * along * (1 - along) * bend * np.array([dy, -dx])
            )
            gaps = np.abs(curve[:, None] - others) / [0.42, 0.25]
            clearances[bend] = min(gaps.max(axis=2).min(), 1)
        return max(clearances, key=clearances.__getitem__, default=0)

    def _draw(self, ax: Any) -> None:
        places, boxes = self._places, {}
        frame = {"boxstyle": "round,pad=0.35", "facecolor": "#E3F0F8", "edgecolor": COLOURS[0]}
        for node, name in zip(self.graph, self._names, strict=True):
            boxes[node] = ax.text(
                *places[node], name, ha="center", va="center", size=9, bbox=frame, **PLAIN
            )
        for u, v in self.graph.edges:
            arrow = {
                "arrowstyle": "-|>" if self.graph.is_directed() else "-",
                "connectionstyle": f"arc3,rad={self._bend(u, v)}",
                "color": "0.35",
                "patchA": boxes[u].get_bbox_patch(),
                "patchB": boxes[v].get_bbox_patch(),
            }
            ax.annotate("", places[v], places[u], arrowprops=arrow, zorder=4)
        low, high = (bound(list(places.values()), axis=0) for bound in (np.min, np.max))
        ax.set(xlim=(low[0] - 0.6, high[0] + 0.6), ylim=(low[1] - 0.4, high[1] + 0.4))
        ax.set_axis_off()


def _spread(graph: nx.Graph) -> dict[Any, Any]:
    start = (
        nx.kamada_kawai_layout
        if len(graph) < 100 and nx.is_connected(graph.to_undirected())
        else nx.circular_layout
    )
    return start(graph, scale=len(graph) ** 0.5 / 1.6)


def _layered(graph: nx.DiGraph) -> dict[Any, Any]:
    """Put each node just above its highest child, and then near its neighbours."""
    depths = {v: d for d, layer in enumerate(nx.topological_generations(graph)) for v in layer}
    for v in reversed(list(depths)):
        depths[v] = min((depths[child] - 1 for child in graph[v]), default=depths[v])
    layers = [[v for v in graph if depths[v] == d] for d in sorted(set(depths.values()))]
    across = dict.fromkeys(graph, 0.0)
    for layer in (layers + layers[::-1]) * 4:
        layer.sort(key=lambda v: np.mean([across[u] for u in nx.all_neighbors(graph, v)] or [0]))
        across |= {v: k - (len(layer) - 1) / 2 for k, v in enumerate(layer)}
    return {v: (across[v], -depths[v]) for v in graph}


class TreeDisplay(Display):
    """A dependency tree, as arcs from heads to their dependents.

    Parameters
    ----------
    tokens : list of words, or of dicts that hold one
    tree : list of (head, relation)
    """

    def __init__(self, tokens: Any, tree: Any) -> None:
        self.tokens, self.tree = names_of(tokens), Trees.encode([tree], "tree").to_lists()[0]
        if len(self.tokens) != len(self.tree):
            raise ValueError(f"there are {len(self.tokens)} tokens, but {len(self.tree)} heads")
        pairs = zip(self.tokens, self.tree, strict=True)
        self._widths = np.array(
            [max(len(word), len(str(name)) + 1) + 3 for word, (_, name) in pairs]
        )
        # An arc rises above all shorter ones that it overlaps.
        self._heights, skyline = {}, np.zeros(len(self.tree))
        arcs = [(m, head - 1) for m, (head, _) in enumerate(self.tree) if head]
        for m, h in sorted(arcs, key=lambda arc: abs(arc[0] - arc[1])):
            under = skyline[min(m, h) : max(m, h)]
            under[:] = self._heights[m] = under.max(initial=0) + 1
        self._top = skyline.max() + 1

    @classmethod
    def from_estimator(cls, estimator: Any, sentence: Any, *, ax: Any = None) -> Self:
        """Draw a parser's tree for one sentence."""
        last_step(estimator, "relations_")
        return cls(sentence, estimator.predict([sentence])[0]).plot(ax)

    def _size(self) -> tuple[float, float]:
        return 0.085 * self._widths.sum(), 0.7 + 0.36 * self._top

    def _draw(self, ax: Any) -> None:
        places, colour = np.cumsum(self._widths) - self._widths / 2, COLOURS[0]
        for m, (word, (head, relation)) in enumerate(zip(self.tokens, self.tree, strict=True)):
            ax.text(places[m], -0.15, word, ha="center", va="top", **PLAIN)
            end, height = places[m], self._heights.get(m, self._top)
            # Of a head's arcs, the higher ones start nearer its middle, so that none cross.
            start = (
                places[head - 1] + np.sign(m + 1 - head) * (2.4 - 2.2 * height / self._top)
                if head
                else end
            )
            ax.plot([start, start, end, end], [0.1, height, height, 0.1], color=colour, linewidth=1)
            ax.plot(end, 0.12, "v", color=colour, markersize=4)
            frame = {"facecolor": ax.figure.get_facecolor(), "edgecolor": "none", "pad": 1}
            ax.text(
                (start + end) / 2,
                height,
                relation,
                ha="center",
                va="center",
                size=8,
                bbox=frame,
                **PLAIN,
            )
        ax.set(xlim=(0, self._widths.sum()), ylim=(-0.8, self._top + 0.4))
        ax.set_axis_off()
