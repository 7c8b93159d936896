"""Solving ``min |X w - y|^2 + alpha |w|^2`` for centred, weighted rows, by scipy's solvers."""

from typing import Any

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, lsqr

from skseq._jit import Array

# The normal equations square the condition number. They serve while this much of it is left.
_LEAST_RCOND = 1e-10

# Sparse columns are rescaled only if their lengths are this far from the median.
_SPREAD = 100.0


def solve_dense(X: Array, Y: Array, alpha: float, noise: float) -> Array:
    """Give the weights, and of equally good ones the shortest. `X` is overwritten.

    Columns are brought to length 1 first, so that their units do not decide which are redundant.
    Directions in which they then vary by less than `noise` are.
    """
    if alpha and X.shape[1] > len(X):  # the dual equations are the smaller ones
        with np.errstate(over="ignore", invalid="ignore"):
            factor = _cholesky(X @ X.T + alpha * np.eye(len(X)), noise)
        if factor:
            return X.T @ linalg.cho_solve(factor, Y)
        left, values, right = linalg.svd(X, full_matrices=False)
        with np.errstate(divide="ignore"):
            return right.T @ (left.T @ Y / (values + alpha / values)[:, None])
    peaks = np.maximum(np.maximum(X.max(axis=0), -X.min(axis=0)), np.sqrt(alpha))
    is_varied, weights = peaks > 0, np.zeros((X.shape[1], Y.shape[1]))
    if not is_varied.all():
        X, peaks = X[:, is_varied], peaks[is_varied]
    if len(peaks):
        X /= peaks
        lengths = np.sqrt(np.einsum("ij,ij->j", X, X) + (np.sqrt(alpha) / peaks) ** 2)
        X /= lengths
        weights[is_varied] = _solve_scaled(X, Y, alpha, (peaks * lengths)[:, None], noise)
    return weights


def _solve_scaled(X: Array, Y: Array, alpha: float, scales: Array, noise: float) -> Array:
    roots = np.sqrt(alpha) / scales
    if X.shape[1] <= len(X) and (factor := _cholesky(X.T @ X + np.diagflat(roots**2), noise)):
        weights = linalg.cho_solve(factor, X.T @ Y)
        for _ in range(2):  # the residuals win back the digits that squaring lost
            weights += linalg.cho_solve(factor, X.T @ (Y - X @ weights) - roots**2 * weights)
        return weights / scales
    if alpha:
        X, Y = np.vstack([X, np.diagflat(roots)]), np.pad(Y, [(0, len(roots)), (0, 0)])
    left, values, right = linalg.svd(X, full_matrices=False)
    rank = np.count_nonzero(values > noise * values[0])
    right, wanted = right[:rank], left[:, :rank].T @ Y / values[:rank, None]
    if 0 < rank < X.shape[1]:
        # The shortest in the user's units, unless those are too unlike for it to be found.
        shortest = linalg.lstsq(right * scales.T, wanted)[0]
        error = values[:rank, None] * (right @ (shortest * scales) - wanted)
        if np.linalg.norm(error) <= 1e-9 * np.linalg.norm(Y):
            return shortest
    return right.T @ wanted / scales


def _cholesky(matrix: Array, noise: float) -> tuple[Array, bool] | None:
    """Factorise, if the matrix is far enough from singular."""
    if not np.isfinite(matrix).all():
        return None
    root, failed = linalg.lapack.dpotrf(matrix)
    rcond = 0 if failed else linalg.lapack.dpocon(root, np.abs(matrix).sum(axis=0).max())[0]
    return (root, False) if rcond > max(_LEAST_RCOND, noise**2) else None


def solve_sparse(
    X: Any, centre: Array, roots: Array, Y: Array, alpha: float, tol: float, max_iter: int
) -> tuple[Array, int, bool]:
    """Run LSQR on ``roots * (X - centre)``, which is never formed.

    Give the weights, the most iterations that a target took, and whether all converged.
    """
    (n_rows, width), transposed = X.shape, X.T
    squares = np.bincount(X.indices, (X.data * np.repeat(roots, np.diff(X.indptr))) ** 2, width)
    if not np.isfinite(squares).all():
        raise ValueError("X has values so large that their squares overflow")
    varied = squares - (roots @ roots) * centre**2
    is_varied = varied > 1e-14 * squares
    lengths = np.sqrt(np.where(is_varied, varied, 1) + alpha)
    usual = np.median(lengths[is_varied]) if is_varied.any() else 1.0
    # Of many exact fits the shortest is wanted, in which a tiny column has little say.
    is_tiny = (lengths < usual / _SPREAD) & (is_varied.sum() < n_rows or alpha > 0)
    is_odd = (lengths > usual * _SPREAD) | is_tiny
    scales = np.where(is_odd, usual / lengths, 1) * is_varied
    # LSQR's own damping would penalise the rescaled weights, so then the ridge is further rows.
    ridge = np.sqrt(alpha) * scales[: width if alpha and is_odd[is_varied].any() else 0]

    def forward(z: Array) -> Array:
        w = z * scales
        return np.append(roots * (X @ w - centre @ w), ridge * z[: len(ridge)])

    def back(r: Array) -> Array:
        weighted = roots * r[:n_rows]
        z = scales * (transposed @ weighted - centre * weighted.sum())
        z[: len(ridge)] += ridge * r[n_rows:]
        return z

    operator = LinearOperator((n_rows + len(ridge), width), forward, back, dtype=np.float64)
    options = {"damp": 0 if len(ridge) else np.sqrt(alpha), "atol": tol, "btol": tol, "conlim": 0}
    found = [lsqr(operator, np.pad(y, (0, len(ridge))), iter_lim=max_iter, **options) for y in Y.T]
    weights = np.column_stack([result[0] * scales for result in found])
    return weights, max(result[2] for result in found), all(result[1] != 7 for result in found)
