"""Stochastic gradient descent with a learning rate for each weight.

It is FTRL-Proximal (McMahan and others 2013), with old gradients slowly forgotten. For a feature
whose typical value is 1, a weight's step is its gradient divided by::

    sqrt(sum of its squared gradients) / LEARNING_RATE
    + mean_squared_norm / sqrt(epoch)
    + 2 * c2 * window

The first term is AdaGrad's, and slows frequent features. The second keeps all the features of one
token from overshooting together. The third is the classical 1 / t rate. The penalty is weighed
against the gradients of a `window` of recent epochs, so that L1 gives exact zeros.
"""

import numpy as np
from numpy.random import RandomState

from skseq._jit import Array, kernel
from skseq.learn._penalty import Penalty, l1_threshold, l2_curvature
from skseq.learn._progress import CONVERGENCE_WINDOW
from skseq.learn._protocols import Callback, MiniBatchLoss, OptimizeResult

# Chosen by the training loss on chunks, entities and letters; each can be halved or doubled.
LEARNING_RATE, WINDOW_GROWTH = 2.0, 0.6

# So that products with the penalty's strengths stay finite in float32.
_MAX_STRENGTH = 1e30


class FTRLProximal:
    """One run of the optimiser.

    Parameters
    ----------
    loss : MiniBatchLoss
    penalty : Penalty
    typical_values : ndarray of shape (n_weights,)
        The typical size of the feature that each weight multiplies.
    mean_squared_norm : float
        Of one example's features.
    start : ndarray of shape (n_weights,)
    gradient_norms, l1_subgradients : ndarray of shape (n_weights,), optional
        The attributes of an earlier run, to go on from it.

    Attributes
    ----------
    gradient_norms : ndarray of shape (n_weights,)
        The root of each weight's summed squared gradients.
    l1_subgradients : ndarray of shape (n_weights,)
        The part of each weight's accumulated gradient that the L1 penalty absorbs.
    """

    def __init__(
        self,
        loss: MiniBatchLoss,
        penalty: Penalty,
        typical_values: Array,
        mean_squared_norm: float,
        start: Array,
        gradient_norms: Array | float = 0.0,
        l1_subgradients: Array | float = 0.0,
    ) -> None:
        self._loss, self._penalty = loss, penalty
        self._mean_squared_norm = max(mean_squared_norm, 1)
        self._c1, self._c2 = min(penalty.c1, _MAX_STRENGTH), min(penalty.c2, _MAX_STRENGTH)
        self._scales = np.array(penalty.scales, loss.dtype)
        self._typical_values = np.array(typical_values, loss.dtype)
        self._x = np.array(start, loss.dtype)
        self._gradient, self._epoch_mean = np.zeros((2, len(start)), loss.dtype)
        self.gradient_norms = np.full(len(start), gradient_norms, loss.dtype)
        # The window starts anew, and a weight that no gradient reaches must stay where it is.
        thresholds = Penalty(self._c1, self._c2, self._scales).l1_thresholds()
        at_zero = np.clip(np.asarray(l1_subgradients, loss.dtype), -thresholds, thresholds)
        self.l1_subgradients = np.where(self._x == 0, at_zero, np.sign(self._x) * thresholds)

    def one_pass(self) -> OptimizeResult:
        """Take each mini-batch once, as more of a stream that counts the penalty once in all."""
        loss = sum(
            self._step(batch, self._mean_squared_norm, window=1.0, decay=0.0, averaging=1.0)
            for batch in range(self._loss.n_batches)
        )
        losses = [loss + self._penalty.value(self._x)]
        return OptimizeResult(self._x.astype(np.float64), losses, converged=False)

    def minimize(
        self, random: RandomState, max_iter: int, tol: float, callback: Callback
    ) -> OptimizeResult:
        """Run epochs until the last ten each lower the loss by less than `tol` of it, on average.

        An epoch's loss is summed while the weights move, and its point is their mean.
        """
        n_batches, converged = self._loss.n_batches, False
        losses: list[float] = []
        while not converged and len(losses) < max_iter:
            loss = 0.0
            for k, batch in enumerate(random.permutation(n_batches)):
                epoch = len(losses) + k / n_batches
                loss += self._step(
                    batch,
                    damping=self._mean_squared_norm / np.sqrt(1 + epoch),
                    window=1 + WINDOW_GROWTH * epoch,
                    decay=1 / n_batches,
                    averaging=1 / (k + 1),
                )
            losses.append(loss + self._penalty.value(self._x))
            x = np.where(self._x == 0, 0, self._epoch_mean).astype(np.float64)
            converged = callback(losses[-1], x) or _has_levelled_off(losses, tol)
        return OptimizeResult(x, losses, bool(converged))

    def _step(
        self, batch: int, damping: float, window: float, decay: float, averaging: float
    ) -> float:
        loss = self._loss.batch_loss_gradient(batch, self._x, self._gradient)
        number = self._x.dtype.type
        _update(
            self._x,
            self.gradient_norms,
            self.l1_subgradients,
            self._gradient,
            self._epoch_mean,
            self._scales,
            self._typical_values,
            number(1 / LEARNING_RATE),
            number(damping),
            number(self._c1 * window),
            number(self._c2 * window),
            number(1 - decay / window),
            number(averaging),
        )
        return loss


def _has_levelled_off(losses: list[float], tol: float) -> bool:
    """Compare the means of the last two windows, since single epochs are noisy."""
    window = CONVERGENCE_WINDOW
    if len(losses) < 2 * window:
        return False
    gain = float(np.mean(losses[-2 * window : -window]) - np.mean(losses[-window:]))
    return abs(gain) <= window * tol * max(losses[-1], 1)


@kernel
def _update(
    x: Array,
    gradient_norms: Array,
    l1_subgradients: Array,
    gradient: Array,
    mean: Array,
    scales: Array,
    typical_values: Array,
    inverse_rate: float,
    damping: float,
    c1: float,
    c2: float,
    retention: float,
    averaging: float,
) -> None:
    """Take one proximal step, clear the gradient, and update the running mean of x."""
    tiny, zero = x.dtype.type(1e-15), x.dtype.type(0)  # subnormal numbers are slow
    for j in range(len(x)):
        g = gradient[j] if abs(gradient[j]) > tiny else zero
        gradient[j] = zero
        gradient_norms[j] = np.sqrt(gradient_norms[j] * gradient_norms[j] + g * g)
        proximal = (
            inverse_rate * gradient_norms[j] + damping * typical_values[j]
        ) * typical_values[j]
        curvature, threshold = l2_curvature(c2, scales[j]), l1_threshold(c1, scales[j])
        # FTRL's accumulated linear term, negated. It is rebuilt from x rather than stored.
        z = x[j] * (proximal + retention * curvature) + retention * l1_subgradients[j] - g
        z = z if abs(z) > tiny else zero
        l1_subgradients[j] = absorbed = min(max(z, -threshold), threshold)
        x[j] = (z - absorbed) / (proximal + curvature)
        mean[j] += averaging * (x[j] - mean[j])
