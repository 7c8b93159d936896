"""Loopy belief propagation on numbered variables (Kschischang, Frey and Loeliger 2001)."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import TypeAlias

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from skseq._jit import Array, offsets_of
from skseq.graph._propagation_kernels import (
    BipartiteArrays,
    MessageState,
    gather_messages,
    store_messages,
    update_tables,
)

# The method `messages` of a factor that is not a table.
MessageFunction: TypeAlias = Callable[[list[Array], bool], Sequence[ArrayLike]]


class BeliefPropagation:
    """The messages for one row of evidence, in which -1 is unobserved.

    Each factor is a table of logarithms, or a function that computes the factor's messages.
    """

    def __init__(
        self,
        sizes: list[int],
        scopes: Sequence[Sequence[int]],
        factors: Sequence[Array | MessageFunction],
        evidence: Array,
    ) -> None:
        self._scopes = scopes
        self._factors = factors
        self._state_offsets = offsets_of(sizes)
        self._edge_variables = np.fromiter(chain.from_iterable(scopes), np.int64)
        tables = [np.zeros(0) if callable(factor) else factor.ravel() for factor in factors]
        self._graph = BipartiteArrays(
            edge_offsets=offsets_of(list(map(len, scopes))),
            first_states=self._state_offsets[self._edge_variables],
            message_offsets=offsets_of(np.array(sizes, np.int64)[self._edge_variables]),
            table_offsets=offsets_of(list(map(len, tables))),
            log_tables=np.concatenate([np.zeros(0), *tables]),
        )

        # Evidence counts as one message of -inf to each state that it rules out.
        observed = np.repeat(evidence, sizes)
        states = np.arange(len(observed)) - np.repeat(self._state_offsets[:-1], sizes)
        is_ruled_out = (observed >= 0) & (observed != states)
        self._state = MessageState(
            messages=np.zeros(self._graph.message_offsets[-1]),
            totals=np.zeros(len(observed)),
            n_zeros=is_ruled_out.astype(np.int64),
        )
        self._order, self._is_forest = _breadth_first_order(scopes)

    def run(self, maximise: bool, damping: float, max_iter: int, tol: float) -> tuple[int, bool]:
        """Sweep until no message changes by `tol`. Give the number of sweeps, and if it converged.

        Sweeps go toward the roots of a spanning forest and back, so on a forest two are exact.
        """
        damping = 0.0 if self._is_forest else float(damping)
        groups = self._factor_groups()
        for sweep in range(1, max_iter + 1):
            direction = -1 if sweep % 2 else 1
            sweep_damping = damping if sweep > 1 else 0.0
            change = 0.0
            for group in groups[::direction]:
                change = max(change, self._update(group[::direction], maximise, sweep_damping))
            if sweep > 1 and (self._is_forest or change < tol * (1 - damping)):
                return sweep, True
        return max_iter, False

    def beliefs(self) -> list[Array] | None:
        """Give each variable's normalised belief; None if the evidence is seen to be impossible."""
        log_beliefs = np.where(self._state.n_zeros > 0, -np.inf, self._state.totals)
        beliefs = [_softmax(part) for part in np.split(log_beliefs, self._state_offsets[1:-1])]
        is_possible = all(belief.any() for belief in beliefs) and all(
            callable(factor) or factor.max() > -np.inf for factor in self._factors
        )
        return beliefs if is_possible else None

    def bethe_log_z(self, beliefs: list[Array]) -> float:
        """Give the Bethe approximation, where b is a belief and H is entropy.

        log Z = sum_f (E_b[log f] + H(b_f)) + sum_v (1 - degree_v) * H(b_v)
        """
        factor_terms = 0.0
        for f, log_table in enumerate(self._factors):
            if callable(log_table):
                raise ValueError("log Z needs every factor to be a table")
            belief = _softmax(self._factor_log_belief(f, log_table))
            factor_terms += (belief[belief > 0] * log_table[belief > 0]).sum() + entr(belief).sum()
        degrees = np.bincount(self._edge_variables, minlength=len(beliefs))
        variable_terms = sum(
            (1 - degree) * entr(belief).sum()
            for degree, belief in zip(degrees, beliefs, strict=True)
        )
        return float(factor_terms + variable_terms)

    def decode(self, beliefs: list[Array]) -> list[int]:
        """Choose states table by table, so that ties are broken in the same way throughout."""
        chosen: dict[int, int] = {}
        for f in self._order:
            log_table, scope = self._factors[f], self._scopes[f]
            if callable(log_table):
                continue
            given_chosen = tuple(chosen.get(v, slice(None)) for v in scope)
            log_belief = self._factor_log_belief(f, log_table)[given_chosen]
            if log_belief.max() > -np.inf:
                free_variables = [v for v in scope if v not in chosen]
                best_states = np.unravel_index(log_belief.argmax(), log_belief.shape)
                chosen.update(zip(free_variables, map(int, best_states), strict=True))
        return [chosen.get(v, int(belief.argmax())) for v, belief in enumerate(beliefs)]

    def _factor_groups(self) -> list[Array]:
        """Cut the order into runs of tables, which a kernel updates, and single functions."""
        functions = np.flatnonzero([callable(self._factors[f]) for f in self._order])
        cuts = np.column_stack([functions, functions + 1]).ravel()
        return [group for group in np.split(np.array(self._order, np.int64), cuts) if len(group)]

    def _update(self, group: Array, maximise: bool, damping: float) -> float:
        """Update the messages from one group of factors, and give the largest change."""
        f = int(group[0])
        function = self._factors[f]
        if not callable(function):
            return update_tables(group.copy(), self._graph, self._state, maximise, damping)
        incoming = self._incoming(f)
        outgoing = [np.asarray(message, np.float64) for message in function(incoming, maximise)]
        if [message.shape for message in outgoing] != [message.shape for message in incoming]:
            raise ValueError(f"factor {f} must give a message shaped like each that it is given")
        flat = np.concatenate([np.zeros(0), *outgoing])
        if not flat.max(initial=0) < np.inf:
            raise ValueError(f"factor {f} gave a message that holds NaN or +inf")
        return store_messages(f, self._graph, self._state, flat, damping)

    def _incoming(self, f: int) -> list[Array]:
        """Give the message from each of a factor's variables."""
        first_edge, end_edge = self._graph.edge_offsets[f], self._graph.edge_offsets[f + 1]
        offsets = self._graph.message_offsets[first_edge : end_edge + 1]
        offsets = offsets - offsets[0]
        flat = np.empty(offsets[-1])
        gather_messages(f, self._graph, self._state, flat)
        return np.split(flat, offsets[1:-1]) if end_edge > first_edge else []

    def _factor_log_belief(self, f: int, log_table: Array) -> Array:
        """Add the incoming messages to a factor's table, each along its variable's axis."""
        return sum(np.ix_(*self._incoming(f)), start=log_table)


def _breadth_first_order(scopes: Sequence[Sequence[int]]) -> tuple[list[int], bool]:
    """Order the factors from the roots of a spanning forest, and say if the graph is a forest."""
    graph = nx.Graph()
    graph.add_nodes_from(range(len(scopes)))
    # Variable v is the node -1 - v, so the largest node of a component is a factor.
    graph.add_edges_from((f, -1 - v) for f, scope in enumerate(scopes) for v in scope)
    roots = [max(component) for component in nx.connected_components(graph)]
    order = [node for layer in nx.bfs_layers(graph, roots) for node in sorted(layer) if node >= 0]
    return order, len(graph) - len(roots) == graph.number_of_edges()


def _softmax(log_values: Array) -> Array:
    """Normalise over all axes. If every value is -inf, give zeros."""
    largest = log_values.max(initial=-np.inf)
    if largest == -np.inf:
        return np.zeros(log_values.shape)
    values = np.exp(log_values - largest)
    return np.asarray(values / values.sum())
