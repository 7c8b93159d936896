"""Linear regression."""

from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array

from skseq._calls import atomic
from skseq._jit import Array
from skseq._state import State, StateReader
from skseq._validation import check_number, check_option, check_sample_weight
from skseq.flat._least_squares import solve_dense, solve_sparse
from skseq.flat._matrix import MatrixEstimator, finite_scores
from skseq.flat._offsets import column_offsets, subtract_offsets
from skseq.learn import run_interruptibly, warn_unconverged

# A sparse matrix is solved as a dense one if it has no more cells than this: any, or a tall one.
_TINY_CELLS, _TALL_CELLS = 100_000, 4_000_000


class LinearRegression(MultiOutputMixin, RegressorMixin, MatrixEstimator):
    """Least squares, with an optional ridge.

    It minimises ``sum(sample_weight * (y - X @ w - intercept) ** 2) + alpha * sum(w ** 2)``, and
    of equally good weights gives the shortest. `X` is an array, a sparse matrix, a DataFrame or a
    list of feature dicts, and needs no scaling.

    Dense rows go through the normal equations, or a singular value decomposition where those are
    nearly singular. A large sparse matrix stays sparse, and is solved by LSQR.

    Parameters
    ----------
    alpha : float, default=0.0
        The ridge, as in scikit-learn's `Ridge`. Text has more words than rows, and needs one.
    fit_intercept : bool, default=True
    max_iter : int, default=100_000
    tol : float, default=1e-6
        LSQR's limits on iterations and on the relative error.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        Its columns are named by `feature_names_`.
    intercept_ : float or ndarray of shape (n_targets,)
    n_iter_ : int
        1 for a direct solution.
    converged_ : bool

    Examples
    --------
    >>> X = [{"rooms": 1}, {"rooms": 2}, {"rooms": 2, "view": "sea"}]
    >>> LinearRegression().fit(X, [100, 150, 180]).coef_.round(6).tolist()
    [50.0, 30.0]
    """

    def __init__(
        self,
        alpha: float = 0.0,
        *,
        fit_intercept: bool = True,
        max_iter: int = 100_000,
        tol: float = 1e-6,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol

    @atomic
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the weights. If this fails, the model stays as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns), or list of dicts
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        self
        """
        for name in ("alpha", "tol"):
            check_number(name, getattr(self, name), 0)
        check_number("max_iter", self.max_iter, 1, integer=True)
        check_option("fit_intercept", self.fit_intercept, (True, False))
        if y is None:
            raise ValueError("LinearRegression requires y to be passed, but the target y is None")
        rows, facts = self._read_training_matrix(X, [np.float64, np.float32])
        y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        if len(y) != rows.shape[0]:
            raise ValueError(f"X has {rows.shape[0]} rows but y has {len(y)}")
        weights, targets = check_sample_weight(sample_weight, len(y), "row"), y.reshape(len(y), -1)
        if not weights.all():
            rows, targets, weights = rows[weights > 0], targets[weights > 0], weights[weights > 0]
        coef, intercept, n_iter, converged = self._solve(rows, targets, weights)
        if not converged:
            warn_unconverged(self, n_iter, self.max_iter)
        self.coef_: Array = coef.T if y.ndim == 2 else coef[:, 0]
        self.intercept_: Any = intercept if y.ndim == 2 else intercept[0]
        self.n_iter_, self.converged_ = max(n_iter, 1), converged
        self._record_input(facts)
        return self

    def predict(self, X: Any) -> Array:
        """Give the targets, as an array of shape (n_rows,) or (n_rows, n_targets)."""
        rows = self._read_matrix(X, [np.float64, np.float32])
        return finite_scores(lambda rows: rows @ self.coef_.T + self.intercept_, rows)

    def __skseq_getstate__(self) -> State | None:
        if not hasattr(self, "coef_"):
            return None
        return {
            **self._input_state(),
            "coef": self.coef_,
            "intercept": np.atleast_1d(self.intercept_),
            "n_iter": self.n_iter_,
            "converged": self.converged_,
        }

    def __skseq_setstate__(self, state: State) -> None:
        saved = StateReader(state)
        n_features = self._restore_input(saved)
        # A fit on extreme values can overflow. `predict` refuses scores that are not finite.
        if saved.instance("coef", np.ndarray).ndim == 1:
            self.coef_ = saved.array("coef", (n_features,), "f")
            self.intercept_ = saved.array("intercept", (1,), "f")[0]
        else:
            self.coef_ = saved.array("coef", (None, n_features), "f")
            self.intercept_ = saved.array("intercept", (len(self.coef_),), "f")
        self.n_iter_ = saved.integer("n_iter", 1)
        self.converged_ = saved.flag("converged")

    def _solve(self, rows: Any, targets: Array, weights: Array) -> tuple[Array, Array, int, bool]:
        (n_rows, width), precision = rows.shape, np.finfo(rows.dtype).eps
        shares, roots = weights / weights.sum() * bool(self.fit_intercept), np.sqrt(weights)
        mean, alpha = shares @ targets, float(self.alpha)
        targets = (targets - mean) * roots[:, None]
        if issparse(rows) and n_rows * width > (_TALL_CELLS if width <= n_rows else _TINY_CELLS):
            origin = column_offsets(rows, weights) * bool(self.fit_intercept)
            rows = subtract_offsets(rows.astype(np.float64, copy=False), origin)
            centre = shares @ rows
            coef, *course = solve_sparse(
                rows, centre, roots, targets, alpha, self.tol, self.max_iter
            )
            return coef, mean - (origin + centre) @ coef, int(course[0]), bool(course[1])

        rows = rows.toarray() if issparse(rows) else rows
        origin = rows[weights.argmax()].astype(np.float64) * bool(self.fit_intercept)
        rows = rows - origin  # which leaves a constant column exactly zero
        rows -= (shift := shares @ rows)
        # Values far from zero were rounded more coarsely than their spread suggests.
        spread = np.maximum(rows.max(axis=0), -rows.min(axis=0))
        is_varied = spread > 4 * precision * np.abs(origin)
        rows[:, ~is_varied] = 0
        coarseness = (np.abs(origin)[is_varied] / spread[is_varied]).max(initial=0)
        noise = max(
            np.finfo(float).eps * max(n_rows, width),
            4 * precision,
            min(precision * coarseness, 1e-7),
        )
        rows *= roots[:, None]
        coef = run_interruptibly(
            rows.size * min(rows.shape), lambda: solve_dense(rows, targets, alpha, noise)
        )
        return coef, mean - (origin + shift) @ coef, 1, True
