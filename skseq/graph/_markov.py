"""The Markov network."""

from collections.abc import Iterable
from typing import Any, Self

import networkx as nx
import numpy as np

from skseq._calls import atomic
from skseq._jit import Array, offsets_of
from skseq._validation import check_number, check_seed, describe
from skseq.graph._counts import Sample
from skseq.graph._factor import Factor, States, check_table_size, check_variable, distinct
from skseq.graph._factor_graph import MAX_MEMORY, FactorGraph
from skseq.graph._junction_tree import JunctionTree
from skseq.graph._network import Network
from skseq.graph._structure import chow_liu
from skseq.learn import Penalty, Workers, lbfgs, progress_bar, warn_unconverged


class MarkovNetwork(Network):
    """A distribution over discrete variables, in proportion to a product of tables.

    Build one with `from_factors`, read one with `skseq.io.read_network`, or `fit` one to a table.
    The weights w are the logarithms of the tables' values, and training minimises::

        sum(sample_weight * -log P(the row's cells)) + c1 * sum(abs(w)) + c2 * sum(w ** 2)

    Parameters
    ----------
    cliques : list of lists of variables, optional
        Each gets a table, and so does a variable that is in none. By default they are the edges of
        the Chow-Liu tree.
    c1 : float, default=0.0
    c2 : float, default=0.1
    states : mapping from variable to its states, optional
        As in `BayesianNetwork`.
    max_iter : int, default=1000
    tol : float, default=1e-8
        Stop when ten iterations together lower the loss by less than this share of it.
    max_memory : float, default=4096
        Megabytes that exact inference, which training needs, may use.
    warm_start : bool, default=False
        Whether to go on from the last tables, where a clique and its states are the same.
    random_state : int or RandomState, optional
        Starts the tables of hidden variables.
    verbose : bool, default=False

    Attributes
    ----------
    variables_ : list
    states_ : dict of tuple
    factors_ : tuple of Factor
    n_iter_, converged_, loss_curve_
        As in `CRF`, after `fit`.

    Examples
    --------
    >>> network = MarkovNetwork.from_factors([Factor(["A", "B"], [[1.5, 0.4], [0.7, 1.2]])])
    >>> float(np.exp(network.log_partition()).round(6))
    3.8
    """

    def __init__(
        self,
        cliques: Any = None,
        *,
        c1: float = 0.0,
        c2: float = 0.1,
        states: Any = None,
        max_iter: int = 1000,
        tol: float = 1e-8,
        max_memory: float = MAX_MEMORY,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.cliques = cliques
        self.c1 = c1
        self.c2 = c2
        self.states = states
        self.max_iter = max_iter
        self.tol = tol
        self.max_memory = max_memory
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def from_factors(cls, factors: Any, states: States | None = None, **parameters: Any) -> Self:
        """Build a network that is ready to use. Its `fit` keeps the cliques and states.

        Parameters
        ----------
        factors : iterable of Factor or of (variables, values), or mapping from variables to values
        states : mapping from variable to its states, optional
            By default those of the factors, or the integers from 0.
        **parameters
            Others of `MarkovNetwork`.

        Returns
        -------
        MarkovNetwork
        """
        pairs = factors.items() if hasattr(factors, "items") else factors
        product = FactorGraph(
            [f if isinstance(f, Factor) else Factor(f[0], f[1], states) for f in pairs], states
        )
        cliques = [factor.variables for factor in product.factors if factor.variables]
        used, declared = set().union(*cliques), set(states or ())
        if declared - used and used - declared:
            raise ValueError(
                f"states names {min(declared - used, key=str)!r}, which is in no factor, but not "
                f"{min(used - declared, key=str)!r}. Is one of them misspelt?"
            )
        network = cls(cliques, states=dict(product.states), **parameters)
        network._product = product
        return network

    def to_networkx(self) -> nx.Graph:
        """Give the undirected graph."""
        return self.moral_graph()

    @atomic
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the tables. If this fails, the model stays as it was.

        Parameters
        ----------
        X, y, sample_weight
            As in `BayesianNetwork.fit`.

        Returns
        -------
        self
        """
        for name in ("c1", "c2", "tol"):
            check_number(name, getattr(self, name), 0)
        check_number("max_iter", self.max_iter, 1, integer=True)
        states, sample = self._read(X, sample_weight)
        names, scopes = list(states), self._scopes(states, sample)
        shapes = [[sample.sizes[v] for v in scope] for scope in scopes]
        for scope, shape in zip(scopes, shapes, strict=True):
            check_table_size(f"the clique {[names[v] for v in scope]}", shape)
        loss = _Loss(sample, scopes, self.c1, self.c2, self.max_memory)
        is_hidden = (sample.rows.max(axis=0) < 0).any()
        start = check_seed(self.random_state).normal(size=len(loss.step_scales)) * is_hidden
        parts = np.split(start, offsets_of(list(map(np.prod, shapes)))[1:-1])
        for part, table in zip(parts, self._earlier_tables(states, scopes), strict=True):
            if table is not None:
                part[:] = np.log(np.maximum(table, 1e-300)).ravel()
        with progress_bar("MarkovNetwork", self.verbose) as show:
            x, losses, converged = lbfgs(
                loss,
                loss.penalty,
                loss,
                start,
                memory=30,
                max_iter=self.max_iter,
                tol=self.tol,
                workers=Workers(),
                callback=show,
            )
        if not converged:
            warn_unconverged(self, len(losses), self.max_iter)
        parts = np.split(x, offsets_of(list(map(np.prod, shapes)))[1:-1])
        factors = [
            Factor(
                [names[v] for v in scope],
                np.exp(part - max(part.max() - 300, 0)).reshape(shape),
                states,
            )
            for scope, part, shape in zip(scopes, parts, shapes, strict=True)
        ]
        self._product = FactorGraph(factors, states)
        self._n_rows = float(sample.weights.sum())
        self._set_convergence(losses, converged)
        return self

    def _scopes(self, states: States, sample: Sample) -> list[list[int]]:
        numbers = {variable: v for v, variable in enumerate(states)}
        if self.cliques is None:
            scopes = list(map(list, chow_liu(sample)))
        else:
            scopes = [[numbers[variable] for variable in own] for own in self._cliques(states)]
        covered = {v for scope in scopes for v in scope}
        return scopes + [[v] for v in numbers.values() if v not in covered]

    def _cliques(self, states: States) -> list[tuple[Any, ...]]:
        if isinstance(self.cliques, str) or not isinstance(self.cliques, Iterable):
            raise TypeError(
                f"cliques must be a list of lists of variables, got {describe(self.cliques)}"
            )
        cliques = [distinct("a clique's variables", clique) for clique in self.cliques]
        for variable in (variable for clique in cliques for variable in clique):
            check_variable(states, variable)
        return [clique for clique in cliques if clique]

    def _mentioned(self, states: dict[Any, Any]) -> set[Any]:
        return set().union(*(() if self.cliques is None else self._cliques(states)))

    def _separates(self, first: set[Any], second: set[Any], given: set[Any]) -> bool:
        parts = nx.connected_components(nx.restricted_view(self.moral_graph(), given, []))
        return not any(part & first and part & second for part in parts)


class _Loss:
    """The negative log-likelihood. Its gradient is expected counts, less those given the rows."""

    dtype = np.dtype(np.float64)

    def __init__(
        self, sample: Sample, scopes: list[list[int]], c1: float, c2: float, max_memory: float
    ) -> None:
        self._tree = JunctionTree(sample.sizes, scopes).require(max_memory)
        whole, self._rest = sample.split()
        self._known, self._total = whole.all_counts(scopes), sample.weights.sum(keepdims=True)
        self._nothing = np.full((1, len(sample.sizes)), -1)
        self.penalty = Penalty(c1, c2, np.ones(len(self._known)))
        self.step_scales = np.full(len(self._known), 0.2)

    def loss_gradient(
        self, x: Array, gradient: Array, with_curvature: bool = False
    ) -> tuple[float, Array | None]:
        potentials = self._tree.potentials(x)
        free = self._tree.infer(potentials, self._nothing, weights=self._total)
        given = self._tree.infer(potentials, self._rest.rows, weights=self._rest.weights)
        gradient += free.counts - given.counts - self._known
        fitting = (self._known * x).sum() + (given.log_z * self._rest.weights).sum()
        loss = float(free.log_z[0] * self._total[0] - fitting)
        return loss, free.counts if with_curvature else None

    def inverse_hessian_diagonal(self, expected_counts: Array) -> Array:
        damping = 2 * self.penalty.c2 + 1e-4 * self._total[0]
        return 1 / np.sqrt((expected_counts + damping) * damping)
