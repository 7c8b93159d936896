"""Stochastic gradient descent whose rates set themselves.

It is FTRL-Proximal (McMahan and others 2013) with a leak. A weight's step is its gradient over

    sqrt(its summed squared gradients) / BOLDNESS + crowd / sqrt(epoch) + 2 * c2 * window

The first term slows frequent features, the second keeps all the features of one token from
overshooting together, and the third is the classical 1 / t rate. The penalty acts on the gradients
of a `window` of recent epochs, so that L1 gives exact zeros and early steps are forgotten.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from skseq._jit import Array, kernel
from skseq.learn._lbfgs import PERIOD, Penalty, Result

# Chosen by the training loss on chunks, entities and letters; each can be halved or doubled.
BOLDNESS, WINDOW_GROWTH = 2.0, 0.6


class Parts(Protocol):
    """A smooth loss that is a sum of parts, apart from its penalty."""

    dtype: np.dtype
    n_parts: int

    @property
    def penalty(self) -> Penalty:
        """What the optimiser adds to the loss."""

    @property
    def usual(self) -> Array:
        """The usual value of the feature that each weight multiplies."""

    def evaluate_part(self, index: int, x: Array, gradient: Array) -> float:
        """Give one part's loss at `x`, and add its gradient to `gradient`."""


class Descent:
    """The course of a descent. `crowd` is the usual squared length of an example's features.

    Attributes
    ----------
    state : ndarray of shape (3, n_weights)
        The weights, the roots of their summed squared gradients, and the force of the L1 penalty.
    """

    def __init__(self, objective: Parts, state: Array, crowd: float) -> None:
        self._objective, self._crowd, dtype = objective, max(crowd, 1), objective.dtype
        self.state = np.array(state, dtype)
        self._scales = np.array([objective.penalty.units, objective.usual], dtype)
        # The window starts anew, and a weight that no gradient reaches must rest where it is.
        band = min(objective.penalty.c1, 1e30) * self._scales[0]
        x, _, forces = self.state
        forces[:] = np.where(x == 0, np.clip(forces, -band, band), np.sign(x) * band)
        self._gradient, self._mean = np.zeros((2, state.shape[1]), dtype)

    def stream(self, order: Array) -> Result:
        """Take each part once, as more of a stream that bears the penalty once in all."""
        loss = sum(self._step(part, self._crowd, 1.0, 0.0, 1.0) for part in order)
        return Result(self.state[0].astype(np.float64), [loss + self._penalty()], False)

    def minimize(
        self,
        random: np.random.RandomState,
        max_iter: int,
        tol: float,
        watch: Callable[[float, Array], bool],
    ) -> Result:
        """Run epochs until the last `PERIOD` gain less than `tol` of the loss each, on average.

        An epoch's loss is summed while the weights move, and its point is their mean.
        """
        n, converged = self._objective.n_parts, False
        losses: list[float] = []
        while not converged and len(losses) < max_iter:
            loss = 0.0
            for k, part in enumerate(random.permutation(n)):
                epoch = len(losses) + k / n
                damping, window = self._crowd / np.sqrt(1 + epoch), 1 + WINDOW_GROWTH * epoch
                loss += self._step(part, damping, window, 1 / n, 1 / (k + 1))
            losses.append(loss + self._penalty())
            x = np.where(self.state[0] == 0, 0, self._mean).astype(np.float64)
            recent, before = losses[-PERIOD:], losses[-2 * PERIOD : -PERIOD]
            gain = float(np.mean(before) - np.mean(recent)) if len(before) == PERIOD else np.inf
            converged = watch(losses[-1], x) or abs(gain) <= PERIOD * tol * max(losses[-1], 1)
        return Result(x, losses, converged)

    def _step(self, part: int, damping: float, window: float, leak: float, mix: float) -> float:
        loss = self._objective.evaluate_part(part, self.state[0], self._gradient)
        c1, c2 = (min(c, 1e30) for c in self._objective.penalty[:2])
        rates = [1 / BOLDNESS, damping, c1 * window, 2 * c2 * window, 1 - leak / window, mix]
        scalars = np.array(rates, self.state.dtype)
        _update(*self.state, self._gradient, self._mean, *self._scales, *scalars)
        return loss

    def _penalty(self) -> float:
        return self._objective.penalty.at(self.state[0])


@kernel
def _update(
    x: Array,
    roots: Array,
    forces: Array,
    gradient: Array,
    mean: Array,
    units: Array,
    usual: Array,
    caution: float,
    damping: float,
    l1: float,
    l2: float,
    kept: float,
    mix: float,
) -> None:
    """Take one step, clear the gradient, and move the mean."""
    tiny, zero = x.dtype.type(1e-15), x.dtype.type(0)  # subnormal numbers are slow
    for j in range(len(x)):
        slope, gradient[j] = gradient[j] if abs(gradient[j]) > tiny else zero, zero
        roots[j] = np.sqrt(roots[j] * roots[j] + slope * slope)
        inertia = (caution * roots[j] + damping * usual[j]) * usual[j]
        ridge, band = l2 * units[j] * units[j], l1 * units[j]
        pull = x[j] * (inertia + kept * ridge) + kept * forces[j] - slope
        pull = pull if abs(pull) > tiny else zero
        forces[j] = force = min(max(pull, -band), band)
        x[j] = (pull - force) / (inertia + ridge)
        mean[j] += mix * (x[j] - mean[j])
