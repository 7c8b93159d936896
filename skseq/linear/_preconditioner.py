"""A diagonal preconditioner for the log-linear loss, from the variances of the marginals."""

from typing import NamedTuple

import numpy as np

from skseq._jit import Array, kernel
from skseq.linear._index import WeightIndex
from skseq.linear._structure import LabelledBlock

# The most that one step may change a weight's typical contribution to a score. Longer steps are
# nearly always refused, and are slow to try because their scores underflow.
MAX_SCORE_CHANGE = 10.0


class Curvature(NamedTuple):
    """Sums over tokens that estimate the Hessian's diagonal, as if tokens were independent.

    Attributes
    ----------
    features : ndarray
        For each feature weight, the sum of ``value ** 2 * p * (1 - p)``, where p is the marginal.
    structure_counts : ndarray of shape (n_structure_weights,)
        The expected count of each of the structure's weights.
    label_counts, label_variances : ndarray of shape (n_labels,)
        The sums of p, and of ``p * (1 - p)``.
    """

    features: Array
    structure_counts: Array
    label_counts: Array
    label_variances: Array

    @classmethod
    def zeros(cls, index: WeightIndex) -> "Curvature":
        """Start a sum over blocks."""
        structure = index.structure
        sizes = index.pattern.size, structure.size, structure.n_labels, structure.n_labels
        return cls(*map(np.zeros, sizes))

    @classmethod
    def of_block(cls, block: LabelledBlock, marginals: Array, counts: Array) -> "Curvature":
        """Measure one block. Its `features` cover only the weights that the block touches."""
        variances, totals = np.empty_like(marginals), np.zeros((2, marginals.shape[1]))
        _bernoulli_variances(marginals, block.offsets, block.sample_weight, variances, totals)
        return cls(block.features.transpose_dot(variances, squared=True), counts, *totals)

    def add_block(self, block: LabelledBlock, part: "Curvature") -> None:
        """Add the result of `of_block`, in place."""
        n_labels = len(self.label_counts)
        block.features.scatter_add(part.features, self.features)
        self.structure_counts[:] += part.structure_counts
        self.label_counts[:] += part.label_counts[:n_labels]
        self.label_variances[:] += part.label_variances[:n_labels]


class DiagonalPreconditioner:
    """The Hessian's diagonal to the power -1/2.

    Features overlap so much that the full inverse, as in Newton's method, converges more slowly.
    The root is taken in units of each feature's typical value, but of at least `scale_floor`.
    """

    def __init__(self, index: WeightIndex, c2: float, scale_floor: float) -> None:
        self._structure, self._damping = index.structure, max(2 * c2, 0.02)
        self._typical_values = index.typical_values(scale_floor)

    @property
    def step_scales(self) -> Array:
        """One over the most that a step may change each place in the optimiser's vector."""
        return self._typical_values / MAX_SCORE_CHANGE

    def inverse_hessian_diagonal(self, curvature: Curvature) -> Array:
        """Estimate that diagonal, up to a constant factor."""
        label_variance = curvature.label_variances / np.maximum(curvature.label_counts, 1e-30)
        of_structure = curvature.structure_counts * self._structure.uncertainty(label_variance)
        floor = self._damping * self._typical_values**2
        hessian = np.maximum(np.append(curvature.features, of_structure), 0) + floor
        # Outliers can give a weight far more curvature than a bias feature would have. Such a
        # weight is slowed in proportion.
        bias_factor = np.sqrt(1 + curvature.label_variances.max() / self._damping)
        return np.minimum(1 / (np.sqrt(hessian) * np.sqrt(floor)), bias_factor / hessian)


@kernel
def _bernoulli_variances(
    marginals: Array, offsets: Array, sample_weight: Array, out: Array, totals: Array
) -> None:
    """Set `out` to w p (1 - p) from the weighted marginals w p, and sum both by column."""
    for s in range(len(sample_weight)):
        inverse_weight = 1 / sample_weight[s]
        for t in range(offsets[s], offsets[s + 1]):
            for j in range(out.shape[1]):
                out[t, j] = marginals[t, j] * (1 - marginals[t, j] * inverse_weight)
            for j in range(out.shape[1]):
                totals[0, j] += marginals[t, j]
                totals[1, j] += out[t, j]
