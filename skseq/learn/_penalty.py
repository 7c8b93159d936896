"""The elastic-net penalty, and its derivatives. Every optimiser takes them from here.

An optimiser moves a vector ``x``, and the penalty is on the weights ``w = x * scales``::

    penalty = c1 * sum(abs(w)) + c2 * sum(w ** 2)

A scale of 0 leaves a weight unpenalised, as an intercept is.
"""

from typing import NamedTuple, TypeVar

import numpy as np

from skseq._jit import Array, inline

Scale = TypeVar("Scale", float, Array)


def _l1_threshold(c1: float, scale: Scale) -> Scale:
    """Give the L1 term's slope in x. A smaller gradient of the loss cannot move x from zero."""
    return c1 * scale


def _l2_curvature(c2: float, scale: Scale) -> Scale:
    """Give the L2 term's second derivative in x. Its gradient is this times x."""
    return (c2 + c2) * scale * scale  # 2 * c2 would turn float32 into float64 in a kernel


# The same two formulas, for kernels that work on one weight at a time.
l1_threshold = inline(_l1_threshold)
l2_curvature = inline(_l2_curvature)


@inline
def weight_penalty(c1: float, c2: float, weight: float) -> float:
    """Give one weight's term of `Penalty.value`."""
    return c1 * abs(weight) + c2 * weight * weight


class Penalty(NamedTuple):
    """The strengths of the two terms, and the factor from each place in x to its weight."""

    c1: float
    c2: float
    scales: Array

    def value(self, x: Array) -> float:
        """Give the penalty at `x`."""
        weights = x * self.scales
        l1_norm = float(np.abs(weights).sum()) if self.c1 else 0.0
        return self.c1 * l1_norm + self.c2 * float(np.square(weights, out=weights).sum())

    def l1_thresholds(self) -> Array:
        """Give the L1 term's slope in each place of x."""
        return _l1_threshold(self.c1, self.scales)

    def l2_curvatures(self) -> Array:
        """Give the L2 term's second derivative in each place of x."""
        return _l2_curvature(self.c2, self.scales)

    def l2_gradient(self, x: Array) -> Array:
        """Give the L2 term's gradient at `x`, as a new array.

        L-BFGS forms the same product from `l2_curvature`, in its kernel `_step`.
        """
        return self.l2_curvatures() * x
