"""What Bayesian and Markov networks share: questions about a fitted or given model."""

from abc import ABC, abstractmethod
from itertools import combinations
from typing import Any

import networkx as nx
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skseq._jit import Array
from skseq._state import State, StateReader
from skseq._validation import check_number, check_option, check_sample_weight, check_seed
from skseq.emissions import log
from skseq.graph._cells import UNKNOWN, Cells
from skseq.graph._counts import Sample
from skseq.graph._factor import Factor, check_variable, mapping_of, read_states
from skseq.graph._factor_graph import Beliefs, Evidence, FactorGraph
from skseq.learn import ConvergenceMixin

# The most cells that one call may draw.
MAX_DRAWN = 200_000_000


class Network(ConvergenceMixin, BaseEstimator, ABC):
    """Base class of the networks. Evidence and methods are as in `FactorGraph`."""

    states: Any
    max_memory: float
    warm_start: bool
    random_state: Any
    _product: FactorGraph
    _n_rows = 0.0  # that it was fitted on

    @abstractmethod
    def _separates(self, first: set[Any], second: set[Any], given: set[Any]) -> bool:
        """Say whether the structure makes two sets of variables independent, given a third."""

    @abstractmethod
    def _mentioned(self, states: dict[Any, Any]) -> set[Any]:
        """Give the variables in the structure that was given as a parameter."""

    def __sklearn_is_fitted__(self) -> bool:
        return "_product" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = True
        tags.input_tags.dict = tags.input_tags.string = True
        return tags

    def __skseq_getstate__(self) -> State | None:
        if not self.__sklearn_is_fitted__():
            return None
        return {
            "factors": list(self._product.factors),
            "states": self._product.states,
            "total_sample_weight": self._n_rows,
            "convergence": self._convergence_state(),
        }

    def __skseq_setstate__(self, state: State) -> None:
        reader = StateReader(state)
        self._product = FactorGraph(reader.list_of("factors", Factor), read_states(reader))
        self._n_rows = reader.number("total_sample_weight", at_least=0)
        self._restore_convergence(reader)

    @property
    def variables_(self) -> list[Any]:
        """The variables' names."""
        return list(self.to_factor_graph().states)

    @property
    def states_(self) -> dict[Any, tuple[Any, ...]]:
        """Each variable's states."""
        return dict(self.to_factor_graph().states)

    @property
    def factors_(self) -> tuple[Factor, ...]:
        """The tables whose product is the model."""
        return self.to_factor_graph().factors

    def to_factor_graph(self) -> FactorGraph:
        """Give the same distribution as a factor graph."""
        if "_product" not in vars(self):
            check_is_fitted(self)
        self._product.max_memory = self.max_memory
        return self._product

    def marginals(
        self, evidence: Evidence = None, method: str = "auto"
    ) -> dict[Any, dict[Any, float]]:
        """Give every variable's distribution.

        Parameters
        ----------
        evidence : mapping from variable to state, optional
        method : {"auto", "exact", "bp"}, default="auto"
            The first two are exact, or else refuse. The last is loopy belief propagation.

        Returns
        -------
        dict
            ``{variable: {state: probability}}``, with the observed variables too.
        """
        return self.to_factor_graph().marginals(evidence, method)

    def query(self, variables: Any, evidence: Evidence = None) -> Factor:
        """Give the exact joint distribution of a variable or a list, given the evidence."""
        return self.to_factor_graph().query(variables, evidence)

    def most_probable(self, evidence: Evidence = None, method: str = "auto") -> dict[Any, Any]:
        """Give the likeliest states of all variables together, as ``{variable: state}``."""
        return self.to_factor_graph().most_probable(evidence, method)

    def log_partition(self, evidence: Evidence = None, method: str = "auto") -> float:
        """Give log Z with the evidence; for a Bayesian network, that is log P(evidence)."""
        return self.to_factor_graph().log_partition(evidence, method)

    def belief_propagation(self, evidence: Evidence = None, **options: Any) -> Beliefs:
        """Run `FactorGraph.belief_propagation`, which has options and reports convergence."""
        return self.to_factor_graph().belief_propagation(evidence, **options)

    def sample(
        self, n_samples: int = 1, evidence: Evidence = None, random_state: Any = None
    ) -> list[dict[Any, Any]]:
        """Draw exact, independent samples.

        Parameters
        ----------
        n_samples : int, default=1
        evidence : mapping from variable to state, optional
        random_state : int or RandomState, optional
            By default the model's own.

        Returns
        -------
        list of dict
            Each maps every variable to a state.
        """
        product = self.to_factor_graph()
        check_number(
            "n_samples", n_samples, 1, integer=True, at_most=MAX_DRAWN // len(product.sizes)
        )
        random = check_seed(self.random_state if random_state is None else random_state)
        return product.decode(self._draw(product.encode(evidence), n_samples, random))

    def is_independent(self, first: Any, second: Any, given: Any = ()) -> bool:
        """Say whether the structure alone makes variables independent. Each may be a list."""
        ours, theirs, known = (
            set(self.to_factor_graph().listed(own)) for own in (first, second, given)
        )
        ours, theirs = ours - known, theirs - known
        return not (ours & theirs) and (
            not (ours and theirs) or self._separates(ours, theirs, known)
        )

    def markov_blanket(self, variable: Any) -> list[Any]:
        """List the variables that shield one from all the rest."""
        check_variable(self.to_factor_graph().states, variable)
        near = {v for f in self.factors_ if variable in f.states for v in f.variables} - {variable}
        return list(filter(near.__contains__, self.variables_))

    def moral_graph(self) -> nx.Graph:
        """Give the undirected graph that joins the variables of each table."""
        graph = nx.empty_graph(self.variables_)
        for factor in self.factors_:
            graph.add_edges_from(combinations(factor.variables, 2))
        return graph

    def maximal_cliques(self) -> list[tuple[Any, ...]]:
        """List the maximal cliques of that graph, in the order of the variables."""
        names = self.variables_
        cliques = nx.find_cliques(nx.convert_node_labels_to_integers(self.moral_graph()))
        return [tuple(names[v] for v in clique) for clique in sorted(map(sorted, cliques))]

    def predict_proba(self, X: Any, method: str = "auto") -> dict[Any, Array]:
        """Give every variable's distribution in each row, given the row's other cells.

        Parameters
        ----------
        X : DataFrame, list of dicts, or array with a column for each of `variables_`
            None and NaN are missing, and so is all of a variable that is not named.
        method : {"auto", "exact", "bp"}, default="auto"

        Returns
        -------
        dict
            From each variable to an array of shape (n_rows, n_states), in the order of `states_`.
            A cell that is not missing has probability 1.
        """
        product = self.to_factor_graph()
        marginals = product.marginal_rows(Cells(X).encode(product.states), method)
        return dict(zip(product.states, product.split(marginals), strict=True))

    def predict(self, X: Any, method: str = "auto") -> Any:
        """Fill each row's missing cells with their likeliest states, taken together.

        Parameters
        ----------
        X, method
            As in `predict_proba`.

        Returns
        -------
        DataFrame, list of dicts or array, as `X` is
            With every variable.
        """
        product, cells = self.to_factor_graph(), Cells(X)
        return cells.filled(product.states, product.best_rows(cells.encode(product.states), method))

    def score_samples(self, X: Any) -> Array:
        """Give the log probability of each row's cells, of shape (n_rows,); -inf if impossible.

        A state that `fit` never saw is summed out, and costs a factor of one over the training rows
        plus the variable's states. That lets a search go on, and never favours unseen states.
        """
        product = self.to_factor_graph()
        rows = Cells(X).encode(product.states, allow_unknown=self._n_rows > 0)
        logs = (rows == UNKNOWN) @ -np.log(self._n_rows + np.array(product.sizes))
        rows, is_whole = np.maximum(rows, -1), (rows >= 0).all(axis=1)
        columns = rows[is_whole].T
        for factor, scope in zip(product.factors, product.scopes, strict=True):
            logs[is_whole] += log(factor.values[tuple(columns[scope])])
        if not is_whole.all():
            logs[~is_whole] += product.exact(rows[~is_whole]).log_z
        return logs - self._log_z()

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Give the mean of `score_samples`."""
        logs = self.score_samples(X)
        weights = check_sample_weight(sample_weight, len(logs), "row")
        return float(np.average(logs[weights > 0], weights=weights[weights > 0]))

    def _log_z(self) -> float:
        if (log_z := self.log_partition()) == -np.inf:
            raise ValueError("the factors leave no assignment possible")
        return log_z

    def _draw(self, row: Array, n: int, random: np.random.RandomState) -> Array:
        return self._product.sample_rows(row, n, random)

    def _earlier_tables(self, states: Any, scopes: list[list[int]]) -> list[Array | None]:
        """Give for each scope the table that `warm_start` goes on from, if it has one."""
        check_option("warm_start", self.warm_start, (True, False))
        if not (self.warm_start and "_product" in vars(self)):
            return [None] * len(scopes)
        names, known = list(states), {}
        for factor in self._product.factors:
            if all(self.states_[v] == states.get(v) for v in factor.variables):
                known[tuple(factor.variables)] = factor.values
        return [known.get(tuple(names[v] for v in scope)) for scope in scopes]

    def _read(self, X: Any, sample_weight: Any) -> tuple[dict[Any, tuple[Any, ...]], Sample]:
        """Give the states and the rows to train on."""
        check_number("max_memory", self.max_memory, 0)
        cells, declared = Cells(X), mapping_of(self.states)
        states = cells.states(declared)
        if not cells.columns:
            raise ValueError("X has no columns")
        if hidden := [variable for variable in declared if variable not in cells.columns]:
            mentioned = self._mentioned(states)
            stray = [name for name in cells.columns if name not in mentioned | declared.keys()]
            if not cells.is_named and len(stray) == len(cells.columns) == len(declared):
                cells.rename(declared)
                states = cells.states(declared)
            elif stray:
                raise ValueError(
                    f"X has no column {hidden[0]!r}, but has {stray[0]!r}, which the model does "
                    "not mention. Rename it, or if a variable is hidden, give the whole structure"
                )
            elif unused := [variable for variable in hidden if variable not in mentioned]:
                raise ValueError(f"{unused[0]!r} is no column, so the structure must include it")
        rows, weights = (
            cells.encode(states),
            check_sample_weight(sample_weight, cells.n_rows, "row"),
        )
        sizes = [len(own) for own in states.values()]
        return states, Sample(np.asfortranarray(rows[weights > 0]), weights[weights > 0], sizes)
