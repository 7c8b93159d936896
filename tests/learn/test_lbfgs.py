import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import ElasticNet

from skseq.learn import Penalty, Workers, lbfgs


class Squares:
    """Half the squared error of ``A @ x`` against b; A is a matrix, or a vector for a diagonal."""

    dtype, step_scales = np.dtype(np.float64), 0

    def __init__(self, A, b, c1=0.0, c2=0.0):
        self.A, self.b, self.penalty = A, b, Penalty(c1, c2, np.ones(A.shape[-1]))

    def loss_gradient(self, x, gradient, with_curvature=False):
        error = (self.A @ x if self.A.ndim == 2 else self.A * x) - self.b
        gradient += error @ self.A if self.A.ndim == 2 else error * self.A
        return (error**2).sum() / 2, x if with_curvature else None

    def inverse_hessian_diagonal(self, x):
        return 1.5 + np.sin(x)  # a preconditioner that keeps changing must not upset the history


def solve(objective, memory=7, max_iter=2000, n_jobs=None):
    with Workers(n_jobs) as workers:
        start = np.zeros(len(objective.penalty.scales))
        options = {
            "memory": memory,
            "max_iter": max_iter,
            "tol": 1e-13,
            "callback": lambda loss, x: False,
        }
        return lbfgs(objective, objective.penalty, objective, start, workers=workers, **options)


@pytest.mark.parametrize("memory", [1, 7, 40])
@pytest.mark.parametrize(("c1", "c2"), [(0, 0.5), (5, 0), (2, 1)])
def test_it_finds_the_elastic_nets_solution(c1, c2, memory):
    random = np.random.default_rng(0)
    A, b = random.normal(size=(60, 30)) + 0.5, random.normal(size=60)
    x, losses, converged = solve(Squares(A, b, c1, c2), memory)
    net = ElasticNet(
        (c1 + 2 * c2) / 60, l1_ratio=c1 / (c1 + 2 * c2), fit_intercept=False, tol=1e-14
    )
    expected = net.fit(A, b).coef_ if c1 else np.linalg.solve(A.T @ A + 2 * c2 * np.eye(30), b @ A)
    assert converged
    assert_allclose(x, expected, atol=1e-5)
    assert_array_equal(x == 0, expected == 0)
    assert (np.diff(losses) <= 0).all()
    assert_allclose(losses[-1], ((A @ x - b) ** 2).sum() / 2 + c1 * abs(x).sum() + c2 * x @ x)


@pytest.mark.parametrize("c1", [0, 0.5])
def test_threads_change_no_bit(c1):
    random = np.random.default_rng(0)
    objective = Squares(random.random(70_001) + 0.1, random.normal(size=70_001), c1, 0.1)
    one, three = (solve(objective, max_iter=25, n_jobs=n) for n in (1, 3))
    assert_array_equal(one.x, three.x)
    assert len(one.losses) == 25
    assert not one.converged


def test_a_wrong_gradient_is_not_called_converged():
    class Uphill(Squares):
        def loss_gradient(self, x, gradient, with_curvature=False):
            gradient += 1
            return 1 + 1e30 * np.abs(x).sum(), x

    assert not solve(Uphill(np.ones(3), np.ones(3))).converged
