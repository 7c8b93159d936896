"""What the optimisers take and give. Each minimises ``loss(x) + penalty(x)``."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from skseq._jit import Array

# What a loss measures of its second derivatives, in a form that its preconditioner reads.
Curvature_co = TypeVar("Curvature_co", covariant=True)
Curvature_contra = TypeVar("Curvature_contra", contravariant=True)

# It is given each iteration's penalised loss and point. True stops the search, as converged.
Callback: TypeAlias = Callable[[float, Array], bool]


class Loss(Protocol[Curvature_co]):
    """A smooth loss, without its penalty. `dtype` is the precision that it is computed in."""

    dtype: np.dtype

    def loss_gradient(
        self, x: Array, gradient: Array, with_curvature: bool = False
    ) -> tuple[float, Curvature_co | None]:
        """Give the loss at `x`, and if asked its curvature. Add its gradient to `gradient`."""


class MiniBatchLoss(Protocol):
    """A smooth loss that is a sum over mini-batches, without its penalty."""

    dtype: np.dtype
    n_batches: int

    def batch_loss_gradient(self, batch: int, x: Array, gradient: Array) -> float:
        """Give one mini-batch's loss at `x`, and add its gradient to `gradient`."""


class Preconditioner(Protocol[Curvature_contra]):
    """The scale on which each weight should move."""

    @property
    def step_scales(self) -> Array:
        """No step is tried in which any ``abs(change of x) * step_scales`` exceeds 1."""

    def inverse_hessian_diagonal(self, curvature: Curvature_contra) -> Array:
        """Estimate that diagonal, up to a constant factor."""


class OptimizeResult(NamedTuple):
    """The last point, the penalised loss after each iteration, and whether `tol` was met."""

    x: Array
    losses: list[float]
    converged: bool
