"""A product of factors, and the questions that it answers."""

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from numpy.random import RandomState
from sklearn.exceptions import ConvergenceWarning

from skseq._calls import warn
from skseq._jit import Array, offsets_of
from skseq._state import State, StateReader
from skseq._validation import check_number, check_option, describe
from skseq.corpus import is_null
from skseq.emissions import log
from skseq.graph._factor import (
    Factor,
    States,
    check_states,
    check_table_size,
    check_variable,
    distinct,
    mapping_of,
    read_states,
    state_index,
)
from skseq.graph._junction_tree import Answers, JunctionTree, Potentials
from skseq.graph._propagation import Propagation

Evidence = Mapping[Any, Any] | None

METHODS = ("auto", "exact", "bp")

MAX_MEMORY = 4096


class Beliefs(NamedTuple):
    """The result of belief propagation.

    Attributes
    ----------
    marginals : dict
        From each variable to its states' beliefs. With `maximise`, they are max-marginals.
    converged : bool
    n_iter : int
        The number of sweeps over the factors.
    """

    marginals: dict[Any, dict[Any, float]]
    converged: bool
    n_iter: int


class FactorGraph:
    """A distribution in proportion to a product of factors.

    Evidence maps variables to their observed states, where None and NaN mean unobserved. Of the
    methods, ``"auto"`` and ``"exact"`` use a junction tree, which is built once. ``"bp"`` is loopy
    belief propagation: exact without loops, otherwise approximate, with a warning if it does not
    converge.

    Parameters
    ----------
    factors : iterable of Factor
        For belief propagation alone, a factor may instead be any object with `variables`, and a
        method ``messages(incoming, maximise)``. That takes a list with an array of log messages
        from each variable, and gives a like list of those to them, each without its own input.
    states : mapping from variable to its states, optional
        It sets their order, and may add variables that are in no table.
    max_memory : float, default=4096
        Megabytes that exact inference may use. Past that it refuses, before allocating.

    Attributes
    ----------
    factors : tuple
    states : dict of tuple

    Examples
    --------
    >>> graph = FactorGraph([Factor(["A", "B"], [[1.5, 0.4], [0.7, 1.2]])])
    >>> graph.most_probable({"B": 1})
    {'A': 1, 'B': 1}
    """

    def __init__(
        self, factors: Iterable[Any], states: States | None = None, max_memory: float = MAX_MEMORY
    ) -> None:
        self.states = {v: check_states(v, own) for v, own in mapping_of(states).items()}
        self.factors, self.max_memory = tuple(map(self._adopt, factors)), max_memory
        if not all(self.states.values()) or not self.states:
            raise ValueError("a model needs a variable, and each variable needs a state")
        self._numbers = {variable: v for v, variable in enumerate(self.states)}
        self.sizes = [len(own) for own in self.states.values()]
        for factor in self.factors:
            for variable in distinct("a factor's variables", factor.variables):
                check_variable(self.states, variable)
        self.scopes = [[self._numbers[v] for v in factor.variables] for factor in self.factors]

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return FactorGraph, (self.factors, self.states, self.max_memory)

    def __skseq_getstate__(self) -> State:
        return {"factors": list(self.factors), "states": self.states, "max_memory": self.max_memory}

    def __skseq_setstate__(self, state: State) -> None:
        reader = StateReader(state)
        factors = reader.instance("factors", list)
        reader.require("factors", all(map(_is_factor, factors)), "a list of factors")
        # Like an estimator's parameter, max_memory is checked where it is used.
        FactorGraph.__init__(self, factors, read_states(reader), reader.unchecked("max_memory"))

    def marginals(
        self, evidence: Evidence = None, method: str = "auto"
    ) -> dict[Any, dict[Any, float]]:
        """Give P(state | evidence) for every variable, as ``{variable: {state: probability}}``."""
        return self._named(self.marginal_rows(self.encode(evidence)[None], method)[0])

    def query(self, variables: Any, evidence: Evidence = None) -> Factor:
        """Give the exact joint distribution of a variable or a list, given the evidence."""
        variables, row = self.listed(variables), self.encode(evidence)
        scope = [self._numbers[variable] for variable in variables]
        check_table_size("the query", shape := [self.sizes[v] for v in scope])
        home = next((f for f, own in enumerate(self.scopes) if set(scope) <= set(own)), None)
        if len(scope) == 1:
            values = self.split(self.marginal_rows(row[None], "exact")[0])[scope[0]]
        elif home is not None and self._fits():
            found = self._tree.infer(self._potentials, row[None], weights=np.ones(1))
            refuse_impossible(found.log_z)
            table, first = self.factors[home], sum(f.values.size for f in self.factors[:home])
            joint = found.counts[first : first + table.values.size].reshape(table.values.shape)
            values = np.einsum(joint, range(joint.ndim), list(map(self.scopes[home].index, scope)))
        else:  # a factor of ones brings them together in one clique
            tree, potentials, row = self._given(row, scope)
            found = tree.infer(potentials, row[None], weights=np.ones(1))
            refuse_impossible(found.log_z)
            values = found.counts[len(found.counts) - int(np.prod(shape)) :].reshape(shape)
        return Factor(variables, values, self.states)

    def most_probable(self, evidence: Evidence = None, method: str = "auto") -> dict[Any, Any]:
        """Give the likeliest states of all variables together, the observed ones included."""
        return self.decode(self.best_rows(self.encode(evidence)[None], method))[0]

    def log_partition(self, evidence: Evidence = None, method: str = "auto") -> float:
        """Give the natural log of the product's sum over all that agrees with the evidence.

        It is -inf if the evidence is impossible, and under ``"bp"`` Bethe's estimate.
        """
        row = self.encode(evidence)
        if self._is_exact(method):
            return float(self.exact(row[None]).log_z[0])
        run = self._converged(row, maximise=False)
        return -np.inf if (beliefs := run.beliefs()) is None else run.log_z(beliefs)

    def belief_propagation(
        self,
        evidence: Evidence = None,
        maximise: bool = False,
        damping: float = 0.5,
        max_iter: int = 1000,
        tol: float = 1e-8,
    ) -> Beliefs:
        """Run loopy belief propagation, and say whether it converged.

        Parameters
        ----------
        evidence : mapping from variable to state, optional
        maximise : bool, default=False
            Max-product, rather than sum-product.
        damping : float, default=0.5
            The share of its old logarithm that a message keeps, if the graph has loops.
        max_iter : int, default=1000
        tol : float, default=1e-8
            Stop when a sweep would change no message by this much.

        Returns
        -------
        Beliefs
        """
        check_number("damping", damping, 0, at_most=0.999)
        check_number("max_iter", max_iter, 1, integer=True)
        check_number("tol", tol, 0)
        run = self._propagation(self.encode(evidence))
        n_iter, converged = run.run(bool(maximise), damping, max_iter, tol)
        return Beliefs(self._named(np.concatenate(_beliefs_of(run))), converged, n_iter)

    def to_networkx(self) -> nx.Graph:
        """Give the graph of ``("variable", name)`` and ``("factor", number)`` nodes."""
        graph = nx.Graph()
        graph.add_nodes_from(("variable", variable) for variable in self.states)
        for f, factor in enumerate(self.factors):
            nx.add_star(graph, [("factor", f), *(("variable", v) for v in factor.variables)])
        return graph

    # The rest works on rows of state numbers, in which -1 is unobserved. The networks use it.

    def encode(self, evidence: Evidence) -> Array:
        """Check evidence, and give its row."""
        if not (evidence is None or hasattr(evidence, "items")):
            raise TypeError(f"evidence must map variables to states, got {describe(evidence)}")
        row = np.full(len(self.sizes), -1, np.int32)
        for variable, state in () if evidence is None else evidence.items():
            check_variable(self.states, variable)
            if not is_null(state):
                row[self._numbers[variable]] = state_index(self.states, variable, state)
        return row

    def decode(self, rows: Array) -> list[dict[Any, Any]]:
        """Give complete rows as dicts."""
        columns = [
            map(own.__getitem__, codes)
            for own, codes in zip(self.states.values(), rows.T.tolist(), strict=True)
        ]
        return [dict(zip(self.states, row, strict=True)) for row in zip(*columns, strict=True)]

    def listed(self, variables: Any) -> tuple[Any, ...]:
        """Check one variable, or a collection of them."""
        is_one = isinstance(variables, str) or not isinstance(variables, Iterable)
        is_one = is_one or (isinstance(variables, Hashable) and variables in self.states)
        for variable in (names := distinct("the variables", [variables] if is_one else variables)):
            check_variable(self.states, variable)
        return names

    def split(self, marginals: Array) -> list[Array]:
        """Cut the last axis into each variable's states."""
        return np.split(marginals, offsets_of(self.sizes)[1:-1], axis=-1)

    def marginal_rows(self, rows: Array, method: str) -> Array:
        """Give each row's marginals, side by side."""
        if self._is_exact(method):
            found = self.exact(rows, marginals=True)
            refuse_impossible(found.log_z)
            return found.marginals
        beliefs = [np.concatenate(_beliefs_of(self._converged(row, False))) for row in rows]
        return np.reshape(beliefs, (len(rows), sum(self.sizes)))

    def best_rows(self, rows: Array, method: str) -> Array:
        """Complete each row in the likeliest way."""
        if self._is_exact(method):
            found = self.exact(rows, best=True)
            refuse_impossible(found.log_z)
            return found.best
        runs = (self._converged(row, maximise=True) for row in rows)
        return np.reshape([run.decode(_beliefs_of(run)) for run in runs], rows.shape)

    def sample_rows(self, row: Array, n: int, random: RandomState) -> Array:
        """Draw exact completions of one row."""
        tree, potentials, rest = self._tree_for(row[None])
        if (drawn := tree.sample(potentials, rest[0], n, random)) is None:
            raise _impossible("the evidence")
        return np.where(row >= 0, row, drawn)

    def exact(self, rows: Array, marginals: bool = False, best: bool = False) -> Answers:
        """Give each row's log Z, with its marginals or else its best completion."""
        if len(rows) > 1 and not self._fits():
            each = [self.exact(row[None], marginals, best) for row in rows]
            return Answers(*map(np.concatenate, zip(*each, strict=True)))
        tree, potentials, rest = self._tree_for(rows)
        found = tree.infer(potentials, rest, marginals, None, best)
        if rest is not rows and marginals:  # that tree has only one state for an observed variable
            parts = np.split(
                found.marginals[0], offsets_of(np.where(rows[0] < 0, self.sizes, 1))[1:-1]
            )
            pairs = zip(parts, rows[0], self.sizes, strict=True)
            flat = np.concatenate([part if k < 0 else np.arange(n) == k for part, k, n in pairs])
            found = found._replace(marginals=flat[None].astype(np.float64))
        return found._replace(best=np.where(rows >= 0, rows, found.best)) if best else found

    @cached_property
    def _tree(self) -> JunctionTree:
        return JunctionTree(self.sizes, self.scopes)

    @cached_property
    def _potentials(self) -> Potentials:
        return self._tree.potentials(_logs([factor.values for factor in self._tables()]))

    def _tables(self) -> tuple[Factor, ...]:
        if not all(isinstance(factor, Factor) for factor in self.factors):
            raise ValueError('exact inference needs every factor to be a table; use method="bp"')
        check_number("max_memory", self.max_memory, 0)
        return self.factors

    def _fits(self) -> bool:
        """Say whether the lasting tree is small enough."""
        check_number("max_memory", self.max_memory, 0)
        if "_potentials" not in vars(self):
            self._tables()
        return self._tree.fits(self.max_memory)

    def _tree_for(self, rows: Array) -> tuple[JunctionTree, Potentials, Array]:
        """Give the lasting tree, or if that is too large one that a row's evidence shrinks."""
        if self._fits() or len(rows) != 1 or rows.max() < 0:
            return self._tree.require(self.max_memory), self._potentials, rows
        tree, potentials, rest = self._given(rows[0], None)
        return tree, potentials, rest[None]

    def _given(self, row: Array, scope: list[int] | None) -> tuple[JunctionTree, Potentials, Array]:
        """Build a tree with a last factor of ones over `scope`, and other evidence worked in."""
        is_fixed = row >= 0
        is_fixed[scope or []] = False
        cuts = [
            slice(k, k + 1) if fixed else slice(None)
            for k, fixed in zip(row, is_fixed, strict=True)
        ]
        tables = [
            f.values[tuple(cuts[v] for v in own)]
            for f, own in zip(self._tables(), self.scopes, strict=True)
        ]
        tree = JunctionTree(np.where(is_fixed, 1, self.sizes).tolist(), [*self.scopes, scope or []])
        tables.append(np.ones([self.sizes[v] for v in scope or []]))
        return (
            tree.require(self.max_memory),
            tree.potentials(_logs(tables)),
            np.where(is_fixed, -1, row),
        )

    def _is_exact(self, method: str) -> bool:
        check_option("method", method, METHODS)
        return method != "bp"

    def _propagation(self, row: Array) -> Propagation:
        factors = [
            np.asarray(log(f.values)) if isinstance(f, Factor) else f.messages for f in self.factors
        ]
        return Propagation(self.sizes, self.scopes, factors, row)

    def _converged(self, row: Array, maximise: bool) -> Propagation:
        run = self._propagation(row)
        if not run.run(maximise, 0.5, 1000, 1e-8)[1]:
            message = (
                "belief propagation did not converge; try belief_propagation with more damping"
            )
            warn(message, ConvergenceWarning)
        return run

    def _named(self, marginals: Array) -> dict[Any, dict[Any, float]]:
        values = iter(marginals.tolist())
        return {v: dict(zip(own, values, strict=False)) for v, own in self.states.items()}

    def _adopt(self, factor: Any) -> Any:
        """Note a table's states, and put them in the order that they have elsewhere."""
        if not isinstance(factor, Factor):
            if not _is_factor(factor):
                raise TypeError(f"expected a Factor, got {describe(factor)}")
            return factor
        states = {v: self.states.setdefault(v, own) for v, own in factor.states.items()}
        return factor if states == factor.states else Factor(states, factor.aligned(states), states)


def _is_factor(factor: object) -> bool:
    has_messages = hasattr(factor, "variables") and hasattr(factor, "messages")
    return isinstance(factor, Factor) or has_messages


def refuse_impossible(log_z: Array) -> None:
    """Raise for the first row of evidence that cannot occur."""
    if not (possible := log_z > -np.inf).all():
        raise _impossible("the evidence" if len(log_z) == 1 else f"X, row {possible.argmin()}")


def _impossible(name: str) -> ValueError:
    return ValueError(f"{name} is impossible: the model gives it probability zero")


def _beliefs_of(run: Propagation) -> list[Array]:
    if (beliefs := run.beliefs()) is None:
        raise _impossible("the evidence")
    return beliefs


def _logs(tables: list[Array]) -> Array:
    return log(np.concatenate([np.zeros(0), *map(np.ravel, tables)]))
