"""A Bayesian network's conditional probability tables: from counts, or by EM."""

import math

import numpy as np
from numpy.random import RandomState

from skseq._jit import Array
from skseq.emissions import log
from skseq.graph._counts import DiscreteData, split_tables
from skseq.graph._junction_tree import JunctionTree

_BLOCK_ROWS = 1000


def conditional_tables(counts: Array, shapes: list[list[int]], alpha: float) -> list[Array]:
    """Smooth and normalise contingency tables that lie end to end, each along its last axis.

    Where the parents' states have no count at all, the distribution is uniform.
    """
    tables = []
    for smoothed in split_tables(counts + alpha, shapes):
        table = np.where(smoothed.any(axis=-1, keepdims=True), smoothed, 1.0)
        tables.append(table / table.sum(axis=-1, keepdims=True))
    return tables


class ConditionalsEM:
    """The tables of a network whose data has missing cells, as a model for `EMRun`.

    Each scope lists a variable's parents, and then the variable. EM starts from those of
    `warm_tables` that are not None.

    Attributes
    ----------
    tables : list of ndarray
    blocks : list
        None, which stands for all the complete rows, and then slices of the incomplete ones.
    """

    def __init__(
        self,
        data: DiscreteData,
        scopes: list[list[int]],
        warm_tables: list[Array | None],
        *,
        alpha: float,
        max_memory: float,
        random: RandomState,
    ) -> None:
        self._shapes = [data.shape_of(scope) for scope in scopes]
        self._alpha = alpha
        self._tree = JunctionTree(data.sizes, scopes)
        self._tree.check_memory(max_memory)
        complete, self._incomplete = data.split_complete()
        self._complete_counts = complete.flat_counts(scopes)
        starts = range(0, len(self._incomplete.rows), _BLOCK_ROWS)
        self.blocks = [None, *(slice(start, start + _BLOCK_ROWS) for start in starts)]

        tables = conditional_tables(self._initial_counts(data, scopes, random), self._shapes, alpha)
        for k, warm_table in enumerate(warm_tables):
            if warm_table is not None:  # a trace of the fresh table keeps every cell possible
                tables[k] = (1 - 1e-9) * warm_table + 1e-9 * tables[k]
        self._set_tables(tables)

    def e_step(self, block: slice | None) -> tuple[float, Array]:
        """Give a block's log-likelihood and expected counts."""
        if block is None:
            counts = self._complete_counts
            return (counts[counts > 0] * self._log_values[counts > 0]).sum(), counts
        weights = self._incomplete.weights[block]
        result = self._tree.infer(self._potentials, self._incomplete.rows[block], weights=weights)
        return (result.log_z * weights).sum(), result.counts

    def m_step(self, statistics: Array) -> None:
        """Set the tables from the expected counts of all blocks."""
        self._set_tables(conditional_tables(statistics, self._shapes, self._alpha))

    def log_prior(self) -> float:
        """Give the log of the Dirichlet prior that `alpha` stands for, up to a constant."""
        return float(self._alpha * self._log_values.sum()) if self._alpha else 0.0

    def _initial_counts(
        self, data: DiscreteData, scopes: list[list[int]], random: RandomState
    ) -> Array:
        """Count what is observed, and add pseudo-counts so that no cell starts at zero.

        They are random in a table with a latent variable, to break the symmetry of its states.
        """
        counts = data.flat_counts(scopes)
        is_latent = data.is_latent()
        has_latent = [is_latent[scope].any() for scope in scopes]
        is_random = np.repeat(has_latent, [math.prod(shape) for shape in self._shapes])
        noise = (1 + self._alpha) * 10 * random.uniform(0.2, 1, len(counts))
        return counts + np.where(is_random, noise, 0.1)

    def _set_tables(self, tables: list[Array]) -> None:
        self.tables = tables
        self._log_values: Array = log(np.concatenate([table.ravel() for table in tables]))
        self._potentials = self._tree.potentials(self._log_values)
