"""Counting the states of some variables together."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skseq._jit import Array


class Sample(NamedTuple):
    """Weighted rows of state numbers, with -1 for the missing, and each variable's size."""

    rows: Array
    weights: Array
    sizes: list[int]

    def counts(self, scope: Sequence[int]) -> Array:
        """Count over the rows that have all of these variables, with an axis for each."""
        cells, is_seen = np.zeros(len(self.rows), np.int64), np.ones(len(self.rows), bool)
        for v in scope:
            cells *= self.sizes[v]
            cells += self.rows[:, v]
            is_seen &= self.rows[:, v] >= 0
        shape = [self.sizes[v] for v in scope]
        return np.bincount(cells * is_seen, self.weights * is_seen, math.prod(shape)).reshape(shape)

    def split(self) -> tuple["Sample", "Sample"]:
        """Give the complete rows, and the distinct others."""
        is_whole = (self.rows >= 0).all(axis=1)
        rest, owners = np.unique(self.rows[~is_whole], axis=0, return_inverse=True)
        weights = np.bincount(owners.ravel(), self.weights[~is_whole], len(rest))
        whole = np.asfortranarray(self.rows[is_whole]), self.weights[is_whole]
        return Sample(*whole, self.sizes), Sample(rest, weights, self.sizes)

    def all_counts(self, scopes: Sequence[Sequence[int]]) -> Array:
        """Lay the counts for several scopes end to end."""
        return np.concatenate([self.counts(scope).ravel() for scope in scopes])
