"""A Bayesian network as a classifier."""

import sys
import warnings
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.preprocessing import KBinsDiscretizer
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skseq._calls import atomic
from skseq._jit import Array
from skseq._state import State, StateReader
from skseq._validation import check_key, check_number
from skseq.emissions import BayesClassifier, log
from skseq.graph._bayesian import BayesianNetwork, read_edges
from skseq.graph._cells import Cells
from skseq.graph._counts import Sample
from skseq.graph._factor import check_variable
from skseq.graph._factor_graph import MAX_MEMORY
from skseq.graph._structure import chow_liu
from skseq.tables import Table, read_classes


class BayesianNetworkClassifier(BayesClassifier, BaseEstimator):
    """Classify rows by a Bayesian network over their columns and the class.

    By default it is tree-augmented naive Bayes (Friedman, Geiger and Goldszmidt 1997): each column
    depends on the class, and on at most one other column. `X` is an array, a DataFrame or a list of
    dicts. None, NaN, absent keys and unseen categories are missing, and are summed out.

    Parameters
    ----------
    edges : list of (parent, child), optional
        Between columns, by name or in an array by position. Unless they mention `target`, the class
        is also a parent of every column, so ``[]`` is naive Bayes.
    target : name, default="class"
        The class's name in the network.
    n_bins : int, default=5
        A column of numbers with more distinct values is cut at so many quantiles. A value that is
        common enough to fill a bin gets its own.
    alpha : float, default=0.5
        Added to every count.
    max_memory : float, default=4096
        As in `BayesianNetwork`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    network_ : BayesianNetwork
        A numeric column's states are the numbers of its bins.
    bin_edges_ : dict
        From each numeric column to the boundaries between its bins.

    Examples
    --------
    >>> X, y = [["a", 0], ["a", 1], ["b", 0], ["b", 1]] * 3, ["even", "odd", "odd", "even"] * 3
    >>> BayesianNetworkClassifier().fit(X, y).predict([["b", 0]]).tolist()
    ['odd']
    """

    def __init__(
        self,
        edges: Any = None,
        *,
        target: Any = "class",
        n_bins: int = 5,
        alpha: float = 0.5,
        max_memory: float = MAX_MEMORY,
    ) -> None:
        self.edges = edges
        self.target = target
        self.n_bins = n_bins
        self.alpha = alpha
        self.max_memory = max_memory

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.dict = tags.input_tags.string = True
        return tags

    def __skseq_getstate__(self) -> State | None:
        if not hasattr(self, "network_"):
            return None
        return {
            "classes": self.classes_,
            "network": self.network_,
            "bin_edges": self.bin_edges_,
            "input": {
                "has_dicts": self._has_dicts,
                "column_names": getattr(self, "feature_names_in_", None),
            },
        }

    def __skseq_setstate__(self, state: State) -> None:
        reader = StateReader(state)
        self.classes_ = reader.classes()
        self.network_ = reader.instance("network", BayesianNetwork)
        reader.require("network", self.network_.__sklearn_is_fitted__(), "fitted")
        column_states = self.network_.states_
        _, class_states = column_states.popitem()
        has_classes = class_states == tuple(self.classes_.tolist())
        reader.require("classes", has_classes, "the states of the network's last variable")

        self.bin_edges_ = {}
        for name in reader.instance("bin_edges", dict):
            reader.require("bin_edges", name in column_states, "keyed by the network's variables")
            n_edges = len(column_states[name]) - 1
            edges = reader.section("bin_edges").floats(name, (n_edges,), -np.inf, np.inf)
            reader.require("bin_edges", (edges[:-1] <= edges[1:]).all(), "sorted")
            self.bin_edges_[name] = edges

        input_format = reader.section("input")
        self._has_dicts = input_format.flag("has_dicts")
        if not self._has_dicts:
            self.n_features_in_ = len(column_states)
            if input_format.has("column_names"):
                shape = (self.n_features_in_,)
                self.feature_names_in_ = input_format.array("column_names", shape, "O")

    @atomic
    def fit(self, X: Any, y: Any) -> Self:
        """Learn the structure and the tables. If this fails, the model stays as it was.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_columns), or list of dicts
        y : array-like of shape (n_rows,)

        Returns
        -------
        self
        """
        check_number("n_bins", self.n_bins, 2, integer=True)
        check_number("max_memory", self.max_memory, 0)
        check_key("target", self.target)
        if self.target is None:
            raise TypeError("target must name the class's variable, got None")
        cells = _cells_of(X)
        cells.table.check_header()
        classes, codes = read_classes(y, cells.n_rows)
        if self.target in cells.columns:
            raise ValueError(f"X has a column {self.target!r}; drop it, or choose another target")
        cuts = {
            name: self._cuts(values)
            for name in cells.columns
            if not cells.columns[name].is_categorical
            and (values := _numbers(cells, name)) is not None
        }
        cells = _binned(cells, cuts)
        states = cells.states({name: range(len(own) + 1) for name, own in cuts.items()})
        rows = np.asfortranarray(np.column_stack([cells.encode(states), codes.astype(np.int32)]))
        names, states = list(states), states | {self.target: tuple(classes.tolist())}
        sample = Sample(rows, np.ones(len(rows)), [len(own) for own in states.values()])
        if self.edges is None:
            edges = [(names[u], names[v]) for u, v in chow_liu(sample, given=len(names))]
        else:
            edges = read_edges(self.edges, states)
        if not any(self.target in edge for edge in edges):
            edges = [(self.target, name) for name in names] + edges
        settings: dict[str, Any] = {"alpha": self.alpha, "max_memory": self.max_memory, "tol": 1e-4}
        network = BayesianNetwork(edges, states=states, **settings)._fit(states, sample)
        self.network_, self.bin_edges_, self.classes_ = network, cuts, classes
        self._has_dicts = cells.table.has_dicts
        cells.table.record_columns(self)
        return self

    def _cuts(self, values: Array) -> Array:
        values = values[~np.isnan(values)]
        distinct, counts = np.unique(values, return_counts=True)
        if len(distinct) <= self.n_bins:
            return distinct[:-1] / 2 + distinct[1:] / 2
        binner = KBinsDiscretizer(self.n_bins, encode="ordinal", subsample=None)
        with warnings.catch_warnings(action="ignore"):  # of bins that ties leave empty
            # Ranks, because it would merge the bins of very small numbers.
            ranks = binner.fit(np.searchsorted(distinct, values)[:, None] * 1.0).bin_edges_[0]
        # A cut lies just above its value, and on both sides of a value that could fill a bin.
        heaps = np.flatnonzero(counts * self.n_bins >= len(values))
        below = np.unique(np.r_[ranks[1:-1].astype(int), heaps - 1, heaps])
        below = below[(below >= 0) & (below < len(distinct) - 1)]
        return distinct[below] / 2 + distinct[below + 1] / 2

    def _joint(self, X: Any) -> Array:
        check_is_fitted(self)
        cells, product = _cells_of(X), self.network_.to_factor_graph()
        *names, _ = states = product.states
        if not (self._has_dicts or cells.table.has_dicts):
            cells.table.check_columns(self)
            cells.rename(names)
        elif not cells.is_named:
            raise TypeError("the model was fitted on dicts, but X has no names for its columns")
        if cells.columns and cells.columns.keys().isdisjoint(names):
            check_variable(dict.fromkeys(names, ()), next(iter(cells.columns)))
        cells.columns = {name: own for name, own in cells.columns.items() if name in names}
        rows = _binned(cells, self.bin_edges_).encode(states, allow_unknown=True)
        found = product.exact(np.maximum(rows, -1), marginals=True)
        return log(found.marginals[:, -len(self.classes_) :]) + found.log_z[:, None]


def _cells_of(X: Any) -> Cells:
    table = Table(X)
    table.check_is_dense()
    return Cells(table)


def _numbers(cells: Cells, name: Any) -> Array | None:
    """Give a column as floats, unless it holds categories."""
    symbols, codes = cells.symbols(name)
    is_number = np.array([isinstance(x, Real | Decimal) for x in symbols], bool)
    if is_number.any() and not is_number.all():
        odd = is_number.argmin() if is_number.mean() >= 0.5 else is_number.argmax()
        raise TypeError(
            f"X, row {np.argmax(codes == odd)}, column {name!r}: {symbols[odd]!r} mixes numbers "
            "with other values. Use None or NaN for a missing cell"
        )
    if not is_number.all():
        return None
    if any(abs(value) > sys.float_info.max for value in symbols):
        raise ValueError(f"X, column {name!r}: expected finite numbers, got infinity")
    return np.array([*symbols, np.nan], np.float64)[codes]


def _binned(cells: Cells, cuts: dict[Any, Array]) -> Cells:
    for name in cuts.keys() & cells.columns.keys():
        if (values := _numbers(cells, name)) is None:
            raise TypeError(f"X, column {name!r}: expected numbers, as in training")
        bins = np.where(np.isnan(values), np.nan, np.searchsorted(cuts[name], values))
        cells.replace(name, bins)
    return cells
