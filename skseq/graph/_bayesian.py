"""The Bayesian network."""

import reprlib
from collections.abc import Iterable, Mapping
from typing import Any, Self

import networkx as nx
import numpy as np
from numpy.random import RandomState

from skseq._calls import atomic
from skseq._jit import Array
from skseq._state import State
from skseq._validation import check_number, check_option, check_seed, describe
from skseq.emissions import SUM_TOLERANCE
from skseq.graph._conditionals import Conditionals
from skseq.graph._counts import Sample
from skseq.graph._factor import Factor, States, check_table_size, check_variable
from skseq.graph._factor_graph import MAX_MEMORY, Evidence, FactorGraph
from skseq.graph._junction_tree import TooLargeError
from skseq.graph._markov import MarkovNetwork
from skseq.graph._network import Network
from skseq.graph._structure import chow_liu, hill_climb
from skseq.learn import EMRun, Workers, progress_bar, warn_unconverged


class BayesianNetwork(Network):
    """A directed graph of discrete variables, each with a table of P(itself | its parents).

    Build one with `from_tables`, read one with `skseq.io.read_network`, or `fit` one to a table.

    Parameters
    ----------
    edges : list of (parent, child), optional
        By default the structure is learnt.
    structure : {"hill-climb", "chow-liu"}, default="hill-climb"
        How: by a search for the best BIC, or as the best tree.
    max_parents : int, optional
        A limit for that search.
    alpha : float, default=1.0
        Added to every count.
    states : mapping from variable to its states, optional
        By default a column's categories, or its sorted values. A variable that is no column is
        hidden.
    max_iter : int, default=1000
    tol : float, default=1e-5
        If cells are missing, EM stops when it gains less log-likelihood than this for each row.
    max_memory : float, default=4096
        Megabytes that exact inference may use. Past that it refuses, before allocating.
    n_jobs : int, optional
        Threads for EM. Results do not depend on it.
    warm_start : bool, default=False
        Whether EM goes on from the last tables, where parents and states are the same.
    random_state : int or RandomState, optional
        Starts the tables of hidden variables.
    verbose : bool, default=False

    Attributes
    ----------
    variables_ : list
    states_ : dict of tuple
    edges_ : list of (parent, child)
    tables_ : dict of Factor
        Each variable's, over its parents and then itself.
    n_iter_, converged_, loss_curve_
        As in `HMMTagger`, after `fit`.

    Examples
    --------
    >>> network = BayesianNetwork.from_tables(
    ...     {"sick": [0.9, 0.1], "test": (["sick"], [[0.7, 0.3], [0.2, 0.8]])},
    ...     states={"sick": ["no", "yes"], "test": ["-", "+"]},
    ... )
    >>> round(network.marginals({"test": "+"})["sick"]["yes"], 3)
    0.229
    """

    def __init__(
        self,
        edges: Any = None,
        *,
        structure: str = "hill-climb",
        max_parents: int | None = None,
        alpha: float = 1.0,
        states: Any = None,
        max_iter: int = 1000,
        tol: float = 1e-5,
        max_memory: float = MAX_MEMORY,
        n_jobs: int | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.edges = edges
        self.structure = structure
        self.max_parents = max_parents
        self.alpha = alpha
        self.states = states
        self.max_iter = max_iter
        self.tol = tol
        self.max_memory = max_memory
        self.n_jobs = n_jobs
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def from_tables(cls, tables: Any, states: States | None = None, **parameters: Any) -> Self:
        """Build a network that is ready to use. Its `fit` keeps the edges and states.

        Parameters
        ----------
        tables : mapping, or iterable of Factor
            From each variable to (parents, probabilities), or without parents to its probabilities.
            Those have an axis for each parent, and a last one that sums to 1. A `Factor` is the
            table of its last variable.
        states : mapping from variable to its states, optional
            By default the integers from 0.
        **parameters
            Others of `BayesianNetwork`.

        Returns
        -------
        BayesianNetwork
        """
        if isinstance(tables, Mapping):
            tables = [_table_of(variable, table, states) for variable, table in tables.items()]
        factors: dict[Any, Factor] = {}
        for factor in map(as_conditional, tables):
            if factors.setdefault(factor.variables[-1], factor) is not factor:
                raise ValueError(f"{factor.variables[-1]!r} has two tables")
        product = FactorGraph(factors.values(), {v: f.states[v] for v, f in factors.items()})
        for variable in (*product.states, *(states or ())):
            if variable not in factors:
                raise ValueError(f"{variable!r} has no table")
        network = cls(states=dict(product.states), **parameters)
        network._product = product
        network.edges = network.edges_
        _check_acyclic(network.edges)
        return network

    def __skseq_setstate__(self, state: State) -> None:
        super().__skseq_setstate__(state)
        children = [factor.variables[-1:] for factor in self.factors_]
        if children != [(variable,) for variable in self.variables_]:
            raise ValueError("factors must hold one table for each variable, in their order")
        for factor in self.factors_:
            as_conditional(factor)
        _check_acyclic(self.edges_)

    @property
    def edges_(self) -> list[tuple[Any, Any]]:
        """Each (parent, child)."""
        return [(parent, f.variables[-1]) for f in self.factors_ for parent in f.variables[:-1]]

    @property
    def tables_(self) -> dict[Any, Factor]:
        """Each variable's table."""
        return {factor.variables[-1]: factor for factor in self.factors_}

    def to_networkx(self) -> nx.DiGraph:
        """Give the directed graph."""
        graph = nx.empty_graph(self.variables_, nx.DiGraph)
        graph.add_edges_from(self.edges_)
        return graph

    def moralise(self) -> MarkovNetwork:
        """Give the same distribution as a Markov network, whose graph is `moral_graph`."""
        return MarkovNetwork.from_factors(self.factors_, self.states_, max_memory=self.max_memory)

    def query(self, variables: Any, evidence: Evidence = None) -> Factor:
        """Give the exact joint distribution of a variable or a list, given the evidence."""
        try:
            return super().query(variables, evidence)
        except TooLargeError:
            part = self._ancestral(self._product.listed(variables), evidence)
        return part.query(variables, evidence)

    def log_partition(self, evidence: Evidence = None, method: str = "auto") -> float:
        """Give log P(evidence)."""
        try:
            return super().log_partition(evidence, method)
        except TooLargeError:
            part = self._ancestral((), evidence)
        return part.log_partition(evidence)

    @atomic
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the tables, and the edges unless given. If this fails, the model stays as it was.

        Parameters
        ----------
        X : DataFrame, list of dicts, or array whose variables are its columns' positions
            None, NaN and absent keys are missing.
        y : ignored
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        self
        """
        return self._fit(*self._read(X, sample_weight))

    def _fit(self, states: States, sample: Sample) -> Self:
        for name in ("alpha", "tol"):
            check_number(name, getattr(self, name), 0)
        check_number("max_iter", self.max_iter, 1, integer=True)
        check_number(
            "max_parents", 1 if self.max_parents is None else self.max_parents, 0, integer=True
        )
        check_option("structure", self.structure, ("hill-climb", "chow-liu"))
        names, scopes = list(states), [[v] for v in range(len(states))]
        for parent, child in self._numbered_edges(states, sample):
            scopes[child].insert(-1, parent)
        for name, scope in zip(names, scopes, strict=True):
            check_table_size(
                f"{name!r}, with {len(scope) - 1} parents,", [sample.sizes[v] for v in scope]
            )
        model = Conditionals(
            sample, scopes, self.alpha, self.max_memory, check_seed(self.random_state)
        )
        model.resume(self._earlier_tables(states, scopes))
        with Workers(self.n_jobs) as workers, progress_bar("BayesianNetwork", self.verbose) as show:
            climb = EMRun(model, model.blocks, sample.weights.sum(), workers)
            if model.is_latent:
                climb.run(self.max_iter, self.tol, show)
        if model.is_latent and not climb.converged:
            warn_unconverged(self, len(climb.losses), self.max_iter)
        factors = [
            Factor([names[v] for v in s], t, states)
            for s, t in zip(scopes, model.tables, strict=True)
        ]
        self._product = FactorGraph(factors, states)
        self._n_rows = float(sample.weights.sum())
        self._set_convergence(
            climb.losses, climb.converged or not model.is_latent, len(climb.losses) or 1
        )
        return self

    def _numbered_edges(self, states: States, sample: Sample) -> Iterable[tuple[int, int]]:
        if self.edges is None:
            return (
                chow_liu(sample)
                if self.structure == "chow-liu"
                else hill_climb(sample, self.max_parents)
            )
        numbers = {variable: v for v, variable in enumerate(states)}
        return [
            (numbers[parent], numbers[child]) for parent, child in read_edges(self.edges, states)
        ]

    def _mentioned(self, states: dict[Any, Any]) -> set[Any]:
        return set().union(*read_edges(() if self.edges is None else self.edges, states))

    def _ancestral(self, variables: Iterable[Any], evidence: Evidence) -> FactorGraph:
        """Keep these variables, those in the evidence and their ancestors; the rest sums to 1."""
        product = self.to_factor_graph()
        wanted = [*variables, *(() if evidence is None else evidence.keys())] or self.variables_[:1]
        kept = set().union(*nx.bfs_layers(self.to_networkx().reverse(), wanted))
        tables = [table for variable, table in self.tables_.items() if variable in kept]
        return FactorGraph(tables, max_memory=product.max_memory)

    def _separates(self, first: set[Any], second: set[Any], given: set[Any]) -> bool:
        return nx.is_d_separator(self.to_networkx(), first, second, given)

    def _log_z(self) -> float:
        return 0.0

    def _draw(self, row: Array, n: int, random: RandomState) -> Array:
        if row.max() >= 0:
            return super()._draw(row, n, random)
        product, drawn = self._product, np.empty((len(row), n), np.int32)
        graph = nx.DiGraph({scope[-1]: scope[:-1] for scope in product.scopes})
        for v in reversed(list(nx.topological_sort(graph))):  # parents first, with no tree needed
            sums = np.cumsum(product.factors[v].values, axis=-1)
            sums = (sums / sums[..., -1:])[tuple(drawn[product.scopes[v][:-1]])]
            drawn[v] = (random.random_sample((n, 1)) >= sums).sum(axis=1)
        return drawn.T


def as_conditional(factor: Factor) -> Factor:
    """Check that a table holds distributions of its last variable, and make each sum to 1."""
    if not isinstance(factor, Factor) or not factor.variables:
        raise TypeError(f"expected a Factor over some variables, got {describe(factor)}")
    sums = factor.values.sum(axis=-1, keepdims=True)
    if (errors := np.abs(sums - 1)).max() > SUM_TOLERANCE:
        place = np.unravel_index(errors.argmax(), sums.shape)
        given = {v: own[k] for (v, own), k in zip(factor.states.items(), place[:-1], strict=False)}
        raise ValueError(
            f"the table of {factor.variables[-1]!r} sums to {sums[place]:.6g} rather than 1"
            + f", given {given}" * bool(given)
        )
    return (
        factor
        if errors.max() < 1e-15
        else Factor(factor.variables, factor.values / sums, factor.states)
    )


def read_edges(edges: Any, states: States) -> list[tuple[Any, Any]]:
    """Check a list of edges."""
    edges = edges.edges if isinstance(edges, nx.DiGraph) else edges
    if isinstance(edges, str) or not isinstance(edges, Iterable):
        raise TypeError(f"edges must be a list of (parent, child), got {describe(edges)}")
    for edge in (edges := list(edges)):
        if not isinstance(edge, tuple | list | np.ndarray) or len(edge) != 2:
            raise TypeError(f"edges must be a list of (parent, child), but one is {describe(edge)}")
        for variable in edge:
            check_variable(states, variable)
    _check_acyclic(edges := list(dict.fromkeys(map(tuple, edges))))
    return edges


def _check_acyclic(edges: list[tuple[Any, Any]]) -> None:
    if not nx.is_directed_acyclic_graph(graph := nx.from_edgelist(edges, nx.DiGraph)):
        raise ValueError(f"the edges form a cycle: {reprlib.repr(nx.find_cycle(graph))}")


def _table_of(variable: Any, table: Any, states: States | None) -> Factor:
    if isinstance(table, Factor):
        return table
    has_parents = isinstance(table, tuple | list) and len(table) == 2 and not np.isscalar(table[1])
    parents, values = table if has_parents else ((), table)
    if isinstance(parents, list | np.ndarray) and any(isinstance(p, float | list) for p in parents):
        raise TypeError(f"the table of {variable!r} needs its parents: (parents, probabilities)")
    return Factor([*([parents] if isinstance(parents, str) else parents), variable], values, states)
