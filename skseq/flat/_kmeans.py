"""K-means, by distance or by angle."""

from typing import Any, Self

import numpy as np
from numpy.random import RandomState
from scipy.sparse import issparse
from sklearn import config_context
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics import euclidean_distances
from sklearn.preprocessing import normalize
from sklearn.utils import Tags
from sklearn.utils.extmath import row_norms

from skseq._calls import atomic
from skseq._jit import Array
from skseq._validation import check_number, check_option, check_sample_weight, check_seed
from skseq.chain import softmax
from skseq.emissions import given_array
from skseq.flat._lloyd import Clusters, Lloyd
from skseq.flat._matrix import MatrixEstimator, finite_scores
from skseq.flat._offsets import column_offsets, subtract_offsets
from skseq.learn import MAX_STARTS, warn_unconverged

_FLOATS = [np.float64, np.float32]


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, MatrixEstimator):
    """K-means clustering from k-means++ seeds, with soft assignments.

    `X` is an array, a sparse matrix, a DataFrame or a list of feature dicts, in which a string is
    a column of its own and an absent key is zero. The seeding is scikit-learn's.

    Parameters
    ----------
    n_clusters : int, default=8
    metric : {"euclidean", "cosine"}, default="euclidean"
        With ``"cosine"`` rows and centres have length 1, which suits documents. Distances are
        then between those, so a squared one is ``2 - 2 * cosine``.
    init : array-like of shape (n_clusters, n_features), optional
        Centres to start from.
    n_init : int, default=1
        How many seedings to try.
    max_iter : int, default=300
    tol : float, default=1e-4
        Stop when the centres' squared moves sum to less than this share of a column's variance.
    warm_start : bool, default=False
        Whether to go on from the last centres.
    random_state : int or RandomState, optional

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_rows,)
    inertia_ : float
        The weighted sum of the rows' squared distances to their centres.
    variance_ : float
        That for each row and column. It sets how soft `predict_proba` is.
    n_iter_ : int
    converged_ : bool
    loss_curve_ : ndarray of shape (n_iter_,)
        The inertia after each iteration.

    Examples
    --------
    >>> X = [{"cat": 1}, {"cat": 9, "dog": 1}, {"tax": 2}]
    >>> first, second, third = KMeans(2, metric="cosine", random_state=0).fit_predict(X)
    >>> bool(first == second != third)
    True
    """

    cluster_centers_: Array

    def __init__(
        self,
        n_clusters: int = 8,
        metric: str = "euclidean",
        *,
        init: Any = None,
        n_init: int = 1,
        max_iter: int = 300,
        tol: float = 1e-4,
        warm_start: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @atomic
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres. If this fails, the model stays as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns), or list of dicts
        y : ignored
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        self
        """
        check_number("n_init", self.n_init, 1, integer=True, at_most=MAX_STARTS)
        for name in ("n_clusters", "max_iter"):
            check_number(name, getattr(self, name), 1, integer=True)
        check_number("tol", self.tol, 0)
        check_option("metric", self.metric, ("euclidean", "cosine"))
        rows, facts = self._read_training_matrix(X, _FLOATS)
        weights = check_sample_weight(sample_weight, rows.shape[0], "row")
        if rows.shape[0] < self.n_clusters:
            raise ValueError(
                f"X has n_samples={rows.shape[0]}, fewer than n_clusters={self.n_clusters}"
            )
        init, random = None, check_seed(self.random_state)
        check_option("warm_start", self.warm_start, (True, False))
        if self.warm_start and hasattr(self, "cluster_centers_"):
            init = self.cluster_centers_.astype(np.float64)
            if (
                init.shape[0] != self.n_clusters
                or facts.names().tolist() != self.feature_names_.tolist()
            ):
                raise ValueError("warm_start needs the same n_clusters and the same features")
        elif self.init is not None and str(self.init) != "k-means++":
            init = given_array("init", self.init, (self.n_clusters, rows.shape[1]))
        with np.errstate(over="ignore", invalid="ignore"):  # which is then refused
            best = self._cluster(rows, weights, init, random)
        if not best.converged:
            warn_unconverged(self, len(best.losses), self.max_iter)
        self.cluster_centers_, self.labels_ = best.centres.astype(rows.dtype), best.labels
        self.inertia_, self.loss_curve_ = best.losses[-1], np.array(best.losses)
        self.variance_ = self.inertia_ / weights.sum() / rows.shape[1]
        self.n_iter_, self.converged_ = len(best.losses), best.converged
        self._is_by_angle = self.metric == "cosine"
        self._n_features_out = self.n_clusters
        self._record_input(facts)
        return self

    def predict(self, X: Any) -> Array:
        """Give each row's nearest centre, as an array of shape (n_rows,)."""
        return finite_scores(self._nearness, X).argmax(axis=1).astype(np.int32)

    def predict_proba(self, X: Any) -> Array:
        """Give soft assignments, of shape (n_rows, n_clusters).

        They are those of equally likely Gaussians around the centres, with `variance_`.
        """
        nearness = finite_scores(self._nearness, X).astype(np.float64)
        nearness -= nearness.max(axis=1, keepdims=True)
        with np.errstate(over="ignore"):
            return softmax(nearness / max(self.variance_, 1e-300))[1].copy()

    def transform(self, X: Any) -> Array:
        """Give the distances to the centres, as an array of shape (n_rows, n_clusters)."""
        return np.sqrt(finite_scores(self._squares, X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Give minus the weighted sum of the squared distances to the nearest centres."""
        nearest = finite_scores(self._squares, X).min(axis=1)
        return -float((nearest * check_sample_weight(sample_weight, len(nearest), "row")).sum())

    def _nearness(self, X: Any) -> Array:
        """Give minus half the squared distances, less a number for each row."""
        rows, centres = self._read_matrix(X, _FLOATS), self.cluster_centers_.astype(np.float64)
        if self._is_by_angle:
            return normalize(rows) @ centres.T
        middle = centres.mean(axis=0)
        gaps = centres - middle
        nearness = rows @ gaps.T
        nearness -= (gaps * (centres + middle)).sum(axis=1) / 2
        return nearness

    def _squares(self, X: Any) -> Array:
        rows, centres = self._read_matrix(X, _FLOATS), self.cluster_centers_
        if self._is_by_angle:
            return np.maximum(2 - 2 * (normalize(rows) @ centres.T), 0)
        origin = column_offsets(centres).astype(rows.dtype)
        if issparse(rows):  # only where the rows are full too
            origin *= column_offsets(rows) != 0
        return euclidean_distances(subtract_offsets(rows, origin), centres - origin, squared=True)

    def _cluster(
        self, rows: Any, weights: Array, init: Array | None, random: RandomState
    ) -> Clusters:
        by_angle, origin = self.metric == "cosine", np.zeros(rows.shape[1], rows.dtype)
        if by_angle:
            rows, init = normalize(rows), None if init is None else normalize(init)
        else:
            rows = subtract_offsets(
                rows, origin := column_offsets(rows, weights).astype(rows.dtype)
            )
        norms = row_norms(rows, squared=True)
        if not np.isfinite(total := norms.sum()):
            raise ValueError("X has values so large that their squares overflow")
        spread = total / len(norms) - (np.square(rows.mean(axis=0)).sum() if issparse(rows) else 0)
        lloyd = Lloyd(rows, np.ones(len(norms)) if by_angle else norms, weights, by_angle)
        chances = weights * (norms > 0) if by_angle and (weights * norms).any() else weights

        def tried() -> Clusters:
            seeding = {"sample_weight": chances, "x_squared_norms": norms, "random_state": random}
            with config_context(assume_finite=True):
                seeds = (
                    kmeans_plusplus(rows, self.n_clusters, **seeding)[0]
                    if init is None
                    else init - origin
                )
            return lloyd.run(
                seeds.astype(np.float64), self.max_iter, self.tol * spread / rows.shape[1]
            )

        tries = (tried() for _ in range(self.n_init if init is None else 1))
        best = min(tries, key=lambda found: found.losses[-1])
        return best._replace(centres=best.centres + origin)
