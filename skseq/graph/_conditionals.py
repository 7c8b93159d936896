"""A Bayesian network's tables from counts, and by EM where cells are missing."""

import numpy as np
from numpy.random import RandomState

from skseq._jit import Array, offsets_of
from skseq.emissions import log
from skseq.graph._counts import Sample
from skseq.graph._junction_tree import JunctionTree

_BLOCK_ROWS = 1000


class Conditionals:
    """Tables over `scopes`, each of its last variable, as EM improves them.

    Attributes
    ----------
    tables : list of ndarray
    is_latent : bool
        Whether cells are missing. If not, the tables are already final.
    blocks : list
        Slices of the incomplete rows, and None for all the others.
    """

    def __init__(
        self,
        sample: Sample,
        scopes: list[list[int]],
        alpha: float,
        max_memory: float,
        random: RandomState,
    ) -> None:
        self._shapes, self._alpha = [[sample.sizes[v] for v in scope] for scope in scopes], alpha
        counts, self._tree = sample.all_counts(scopes), None
        self.is_latent = bool(sample.rows.min() < 0)
        self.blocks: list[slice | None] = [None]
        if self.is_latent:
            self._tree = JunctionTree(sample.sizes, scopes).require(max_memory)
            whole, self._rest = sample.split()
            self._known = whole.all_counts(scopes)
            self.blocks += [
                slice(i, i + _BLOCK_ROWS) for i in range(0, len(self._rest.rows), _BLOCK_ROWS)
            ]
            # Nothing may start out impossible, and a hidden variable's states must start unlike.
            is_hidden = sample.rows.max(axis=0) < 0
            noise = np.repeat(
                [is_hidden[scope].any() for scope in scopes], list(map(np.prod, self._shapes))
            )
            counts += np.where(noise, (1 + alpha) * 10 * random.uniform(0.2, 1, len(counts)), 0.1)
        self.maximise(counts)

    def expect(self, block: slice | None) -> tuple[float, Array]:
        """Give a block's log-likelihood and expected counts."""
        assert self._tree is not None
        if block is None:
            return (self._known[self._known > 0] * self._logs[self._known > 0]).sum(), self._known
        weights = self._rest.weights[block]
        found = self._tree.infer(self._potentials, self._rest.rows[block], weights=weights)
        return (found.log_z * weights).sum(), found.counts

    def maximise(self, statistics: Array) -> None:
        """Set the tables from counts. Where there are none, all states are equally likely."""
        parts = np.split(
            statistics + self._alpha, offsets_of(list(map(np.prod, self._shapes)))[1:-1]
        )
        self.tables = []
        for part, shape in zip(parts, self._shapes, strict=True):
            table = part.reshape(shape) + ~part.reshape(shape).any(axis=-1, keepdims=True)
            self.tables.append(table / table.sum(axis=-1, keepdims=True))
        self._prepare()

    def resume(self, earlier: list[Array | None]) -> None:
        """Let EM start from such of these tables as there are, with nothing impossible."""
        if self.is_latent:
            for k, table in enumerate(earlier):
                if table is not None:
                    self.tables[k] = (1 - 1e-9) * table + 1e-9 * self.tables[k]
            self._prepare()

    def _prepare(self) -> None:
        if self._tree:
            self._logs: Array = log(np.concatenate([table.ravel() for table in self.tables]))
            self._potentials = self._tree.potentials(self._logs)

    def log_prior(self) -> float:
        """Give the part of EM's objective that smoothing stands for."""
        return float(self._alpha * self._logs.sum()) if self._alpha else 0.0
