"""Exact inference on numbered variables."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState

from skseq._jit import Array, as_input, offsets_of
from skseq.graph import _tree_kernels as kernels
from skseq.graph._triangulation import triangulate

# Python gets control after about this many cells, so that a long call can be interrupted.
_CELLS_A_CALL = 1 << 25


class TooLargeError(ValueError):
    """Exact inference would need more memory than is allowed."""


class Potentials(NamedTuple):
    """The factors' values, scaled for a tree."""

    values: Array
    depths: Array
    log_scale: float


class Answers(NamedTuple):
    """For each row of evidence: log Z, and what else was asked for. Zeros where log Z is -inf."""

    log_z: Array
    marginals: Array
    counts: Array
    best: Array


class JunctionTree:
    """A tree for factors over these `scopes`, whatever their values. Any threads may share it.

    Variable v has ``sizes[v]`` states. Factors' tables lie end to end, each in C order.
    """

    def __init__(self, sizes: list[int], scopes: Sequence[Sequence[int]]) -> None:
        # A variable with one state would only join others. One spare carries the constant factors.
        self._sizes = [*sizes, 1]
        self._scopes = [[v for v in scope if sizes[v] > 1] or [len(sizes)] for scope in scopes]
        self._cliques = found = triangulate(self._sizes, self._scopes)
        self._shared = [members[n:] for members, n in zip(found.members, found.n_own, strict=True)]
        self._small = [*self._scopes, *([v] for v in range(len(self._sizes))), *self._shared]
        self._small_sizes = [self._cells(scope) for scope in self._small]
        self.n_cells = found.n_cells
        self.n_bytes = 8 * (self.n_cells + 3 * sum(self._small_sizes))

    def fits(self, max_memory: float) -> bool:
        """Say whether a query needs no more than so many megabytes."""
        return self.n_bytes <= max_memory * 2**20 and bool(self._cliques.members)

    def require(self, max_memory: float) -> "JunctionTree":
        """Refuse to go on if a query would need more than so many megabytes."""
        if not self.fits(max_memory):
            size = f"{self.n_bytes / 2**20:,.4g}" if self._cliques.members else "billions of"
            raise TooLargeError(
                f"exact inference would need {size} MB, and max_memory is {max_memory:,g}. Raise "
                'that. Calls that take a method can also answer approximately, with method="bp"'
            )
        return self

    def potentials(self, logs: Array) -> Potentials:
        """Prepare the logarithms of the factors' values."""
        links, n = self._arrays[0][1], len(self._scopes)
        if logs.shape != (links[n, kernels.START],) or not logs.max(initial=0) < np.inf:
            raise ValueError("the factors' values do not fit their scopes, or are not finite")
        values, depths = logs.astype(np.float64), np.empty(n)
        return Potentials(values, depths, kernels.settle_factors(values, links, depths))

    def infer(
        self,
        potentials: Potentials,
        evidence: Array,
        marginals: bool = False,
        weights: Array | None = None,
        best: bool = False,
    ) -> Answers:
        """Answer for rows of states, with -1 for the unobserved.

        It can give the variables' `marginals` side by side, the factors' marginals summed with
        `weights`, or else the `best` assignments.
        """
        return self._infer(potentials, self._work(potentials), evidence, marginals, weights, best)

    def sample(
        self, potentials: Potentials, evidence: Array, n: int, random: RandomState
    ) -> Array | None:
        """Draw assignments that agree with one row of evidence; None if there are none."""
        work, (tree, axes) = self._work(potentials), self._arrays
        if self._infer(potentials, work, evidence[None], False, None, False).log_z[0] == -np.inf:
            return None
        drawn = np.empty((n, len(self._sizes)), np.int32)
        for low in range(0, n, 10_000):
            own = drawn[low : low + 10_000]
            kernels.draw(tree, axes, work[0], random.random_sample((len(own), len(tree[0]))), own)
        return drawn[:, :-1]

    def _infer(
        self,
        potentials: Potentials,
        work: tuple[Array, ...],
        evidence: Array,
        marginals: bool,
        weights: Array | None,
        best: bool,
    ) -> Answers:
        (tree, axes), n_rows = self._arrays, len(evidence)
        if evidence.shape != (n_rows, len(self._sizes) - 1) or (evidence >= axes[0][:-1]).any():
            raise ValueError("the evidence does not fit the variables")
        rows = np.full((n_rows, len(self._sizes)), -1, np.int32)
        rows[:, :-1] = evidence
        found = Answers(
            np.full(n_rows, -np.inf),
            np.zeros((n_rows * marginals, axes[0].sum())),
            np.zeros(0 if weights is None else len(potentials.values)),
            np.zeros((n_rows * best, len(self._sizes)), np.int32),
        )
        weights, step = (
            as_input(np.ones(n_rows) if weights is None else weights, float),
            _CELLS_A_CALL // self.n_cells + 1,
        )
        for low in range(0, n_rows if potentials.log_scale > -np.inf else 0, step):
            own = slice(low, low + step)
            results = found.log_z[own], found.marginals[own], found.counts, found.best[own]
            kernels.infer(tree, axes, work, rows[own], weights[own], *results)
        log_z = found.log_z + potentials.log_scale
        return Answers(log_z, found.marginals[:, :-1], found.counts, found.best[:, :-1])

    def _work(self, potentials: Potentials) -> tuple[Array, ...]:
        links = self._arrays[0][1]
        size = links[-1, kernels.START] + links[-1, kernels.SIZE]
        pool, depths = np.empty(size), np.zeros(len(links))
        pool[: len(potentials.values)], depths[: len(potentials.depths)] = potentials[:2]
        return (
            np.empty(self.n_cells),
            pool,
            depths,
            np.empty(size),
            np.empty(links[:, kernels.SIZE].max()),
        )

    def _cells(self, scope: Sequence[int]) -> int:
        return math.prod([self._sizes[v] for v in scope])

    @cached_property
    def _arrays(self) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        """The tree as the kernels take it. This allocates, so it waits until it is known to fit."""
        _, members, n_own, parents, home, position = self._cliques
        cells, smallest = list(map(self._cells, members)), list(home)
        for c, own in enumerate(members):
            for v in own:
                smallest[v] = c if cells[c] < cells[smallest[v]] else smallest[v]
        owners = [home[min(scope, key=position.__getitem__)] for scope in self._scopes]
        owners += smallest + [c if parent < 0 else parent for c, parent in enumerate(parents)]
        links = np.zeros((len(owners), 7), np.int64)
        links[:, :3] = np.column_stack(
            [owners, offsets_of(self._small_sizes)[:-1], self._small_sizes]
        )
        is_used = np.append(np.ones(len(owners) - len(members), bool), np.array(parents) >= 0)
        incoming = np.flatnonzero(is_used)[
            np.argsort(links[is_used, kernels.CLIQUE], kind="stable")
        ]
        ends = offsets_of(np.bincount(links[is_used, kernels.CLIQUE], minlength=len(members)))
        columns = (
            offsets_of(cells)[:-1],
            cells,
            self._small_sizes[-len(members) :],
            ends[:-1],
            ends[1:],
        )
        sizes = np.array(self._sizes, np.int64)
        shape = sizes, *_flattened(members), *_flattened(self._small), links
        maps = np.empty(kernels.map_links(*shape, np.empty(0, np.uint32)), np.uint32)
        kernels.map_links(*shape, maps)
        return (np.column_stack(columns), links, incoming, maps), (
            *shape[:3],
            np.array(n_own, np.int64),
        )


def _flattened(lists: Sequence[Sequence[int]]) -> tuple[Array, Array]:
    return np.fromiter(chain.from_iterable(lists), np.int64), offsets_of(list(map(len, lists)))
