"""Gaussian emissions."""

from typing import Any

import numpy as np
from numpy.random import RandomState
from scipy.sparse import issparse

from skseq._jit import Array
from skseq._validation import check_names, check_number, check_option
from skseq.corpus import Observations
from skseq.emissions._base import Emission, given_array
from skseq.emissions._categorical import check_cells
from skseq.emissions._diagonal import Diagonal, Moments, diagonal_moments
from skseq.emissions._full import Full, floored, full_moments, tied_moments

COVARIANCE_TYPES = ("spherical", "diag", "tied", "full")

MAX_FULL = 5_000


class Gaussian(Emission):
    """Rows of numbers, normally distributed. A missing value is summed out exactly.

    Parameters
    ----------
    covariance_type : {"spherical", "diag", "tied", "full"}, default="diag"
        One variance for each component, one for each column too, one matrix that all share, or
        one for each. Only the first two take sparse matrices, which stay sparse.
    min_variance : float, default=1e-6
        No variance falls below this share of its column's mean variance within the components,
        so the floor suits any units. 0 turns it off.
    means : array-like of shape (n_components, n_values), optional
    covariances : array-like, shaped like `covariances_`, optional
        Where to start.
    fixed : collection of {"means", "covariances"}, default=()
        Which of those never change.

    Attributes
    ----------
    means_ : ndarray of shape (n_components, n_values)
        A component that has seen nothing of a column gets the mean and variance of all the data.
    covariances_ : ndarray
        Of shape (n_components,), (n_components, n_values), (n_values, n_values) or
        (n_components, n_values, n_values), in the order of the types.
    """

    takes_missing = takes_sparse = True

    def __init__(
        self,
        covariance_type: str = "diag",
        min_variance: float = 1e-6,
        means: Any = None,
        covariances: Any = None,
        fixed: Any = (),
    ) -> None:
        self.covariance_type = covariance_type
        self.min_variance = min_variance
        self.means = means
        self.covariances = covariances
        self.fixed = fixed

    @property
    def is_diagonal(self) -> bool:
        """Whether the columns are independent."""
        return self.covariance_type in ("spherical", "diag")

    def fit_encoding(self, observations: Observations) -> None:
        check_option("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        check_number("min_variance", self.min_variance, 0)
        for name in check_names("fixed", self.fixed, ("means", "covariances")):
            if getattr(self, name) is None:
                raise ValueError(f"fixed names {name!r}, which are not given")
        self._floor: Array | None = None
        super().fit_encoding(observations)

    def encode(self, observations: Observations) -> Any:
        X = super().encode(observations)
        if issparse(X) and not self.is_diagonal:
            raise TypeError(
                f"covariance_type={self.covariance_type!r} needs dense data. For a sparse matrix "
                "use 'diag' or 'spherical'"
            )
        return X

    def fit_scale(self, X: Any) -> None:
        whole = diagonal_moments(X, np.ones((X.shape[0], 1)))
        self._ground: tuple[Array, Array] = self._survey(
            whole.counts.T, whole.means.T, whole.scatter.T
        )
        self._floor = None

    def statistics(self, X: Any, weights: Array) -> Moments:
        if not self.is_diagonal and X.shape[1] > MAX_FULL:
            raise ValueError(
                f"X has {X.shape[1]:,} columns, and a full or tied covariance takes up to "
                f"{MAX_FULL:,}. Use covariance_type='diag'"
            )
        check_cells(X.shape[1] ** (1 if self.is_diagonal else 2), weights.shape[1])
        if self.is_diagonal:
            return diagonal_moments(X, weights)
        current = getattr(self, "_density", None)
        is_usable = current is not None and len(current.means) == weights.shape[1]
        with np.errstate(over="ignore", invalid="ignore"):
            if self.covariance_type == "tied" and not np.isnan(X).any():
                return tied_moments(X, weights)
            return full_moments(X, weights, current if is_usable else None, self._fallback(0.0))

    def update(self, statistics: Moments) -> None:
        counts, means, scatter = statistics.counts.T, statistics.means.T, statistics.scatter
        scatter = scatter.T if self.is_diagonal else scatter
        squares = scatter if self.is_diagonal else np.diagonal(scatter, axis1=1, axis2=2)
        centre, spread = self._survey(counts, means, squares)
        if "means" in self.fixed and hasattr(self, "means_"):
            gaps, means = (means - self.means_) * np.sqrt(counts), self.means_
            scatter = scatter + (gaps**2 if self.is_diagonal else gaps[:, None] * gaps[..., None])
        else:
            means = np.where(counts > 0, means, centre)
        if "covariances" in self.fixed and hasattr(self, "covariances_"):
            self._set(means, self.covariances_)
        else:
            self._set(means, self._covariances(counts, scatter, spread))

    def log_prob(self, X: Any) -> Array:
        return self._density.log_density(X)

    def n_parameters(self) -> int:
        n, width = self.means_.shape
        triangle = width * (width + 1) // 2
        sizes = dict(zip(COVARIANCE_TYPES, (n, n * width, triangle, n * triangle), strict=True))
        free = {"means": n * width, "covariances": sizes[self.covariance_type]}
        return sum(size for name, size in free.items() if name not in self.fixed)

    def mean(self) -> Array:
        return self.means_

    def sample(self, components: Array, random: RandomState) -> Array:
        noise = random.standard_normal((len(components), self.means_.shape[1]))
        if isinstance(self._density, Diagonal):
            noise *= np.sqrt(self.covariances_.reshape(len(self.means_), -1))[components]
        else:
            roots = np.linalg.cholesky(self._density.covariances)
            for k in range(len(self.means_)):
                noise[components == k] @= roots[k % len(roots)].T
        return self.means_[components] + noise

    @property
    def has_initial_values(self) -> bool:
        return self.means is not None

    def use_initial_values(self, n_components: int) -> None:
        means, covariances = getattr(self, "means_", None), getattr(self, "covariances_", None)
        if self.means is not None:
            width = getattr(self, "n_values_", None)
            shapes = [(n_components, width), *[(n_components,)] * (width in (1, None))]
            means = given_array("means", self.means, *shapes).reshape(n_components, -1)
        if means is None or (covariances is None and self.covariances is None):
            raise ValueError("without data, a Gaussian needs both means and covariances")
        self.n_values_ = width = means.shape[1]
        if self.covariances is not None:
            check_option("covariance_type", self.covariance_type, COVARIANCE_TYPES)
            shapes = [(n_components,), means.shape, (width, width), (n_components, width, width)]
            shape = shapes[COVARIANCE_TYPES.index(self.covariance_type)]
            flat = [(n_components,)] * (width == 1 and self.covariance_type != "tied")
            name = f"covariances of type {self.covariance_type!r}"
            covariances = given_array(name, self.covariances, shape, *flat).reshape(shape)
            if not (self.is_diagonal or np.allclose(covariances, covariances.swapaxes(-1, -2))):
                raise ValueError("covariances must be symmetric")
        assert covariances is not None
        self._set(means, covariances)
        self._floor = None

    def _fallback(self, centre: Any) -> tuple[Any, Any]:
        """Give a mean and variance for a column that is never seen, or never varies."""
        return getattr(self, "_ground", (0.0, np.clip(1e-6 * np.abs(centre), 1, 1e150) ** 2))

    def _survey(self, counts: Array, means: Array, squares: Array) -> tuple[Array, Array]:
        """Lower the floor to suit the data, and give each column's overall mean and variance."""
        with np.errstate(over="ignore", invalid="ignore"):
            totals = np.maximum(counts.sum(axis=0), 1e-300)
            centre, within = (counts / totals * means).sum(axis=0), squares.sum(axis=0) / totals
            spread = within + (counts / totals * (means - centre) ** 2).sum(axis=0)
        if not np.isfinite(spread).all():
            raise ValueError("X has values so large that their variance overflows")
        # A constant column tells nothing, and its variance is mere rounding.
        is_constant, (mean, variance) = (
            np.sqrt(spread) <= 1e-14 * np.abs(centre),
            self._fallback(centre),
        )
        centre, spread = (
            np.where(counts.any(axis=0), centre, mean),
            np.where(is_constant, variance, spread),
        )
        scale = np.where(is_constant, spread, np.maximum(within, 1e-9 * spread))
        if self.covariance_type == "spherical" and not is_constant.all():
            scale = np.full(len(scale), scale[~is_constant].mean())
        # A floor that rose could lower the likelihood.
        floor, old = self.min_variance * scale, getattr(self, "_floor", None)
        self._floor = floor if old is None else np.minimum(floor, old)
        return centre, spread

    def _covariances(self, counts: Array, scatter: Array, spread: Array) -> Array:
        floor = self._floor
        assert floor is not None
        if self.covariance_type == "spherical":
            counts, scatter = counts.sum(axis=1), scatter.sum(axis=1)
            spread, floor = spread.mean(), floor.mean()
        if self.is_diagonal:
            variances = np.where(counts > 0, scatter / np.where(counts > 0, counts, 1), spread)
            return np.maximum(variances, floor)
        sizes = counts[:, 0]
        if self.covariance_type == "tied":
            sizes, scatter = sizes.sum(keepdims=True), scatter.sum(axis=0, keepdims=True)
        pairs = zip(scatter, sizes, strict=True)
        matrices = [
            floored(sums / size if size else np.diag(spread), floor) for sums, size in pairs
        ]
        return matrices[0] if self.covariance_type == "tied" else np.array(matrices)

    def _set(self, means: Array, covariances: Array) -> None:
        n, width = means.shape
        try:
            if not self.is_diagonal:
                self._density: Diagonal | Full = Full.of(
                    means, covariances.reshape(-1, width, width)
                )
            elif (covariances < 1e-300).any():
                raise np.linalg.LinAlgError
            else:
                variances = np.broadcast_to(covariances.reshape(n, -1), means.shape)
                self._density = Diagonal.of(means, variances)
        except np.linalg.LinAlgError:
            raise ValueError(
                "a component's covariance is not positive definite. If it was not given so, the "
                "component has collapsed onto too few points: raise min_variance"
            ) from None
        self.means_: Array = means
        self.covariances_: Array = covariances
