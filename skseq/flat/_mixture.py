"""The Gaussian mixture: an emission family with hidden classes."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skseq._calls import atomic
from skseq._jit import Array
from skseq._validation import check_number, check_option, check_result, check_seed
from skseq.chain import softmax
from skseq.corpus import Observations
from skseq.emissions import (
    Emission,
    Gaussian,
    HasEmission,
    as_distributions,
    by_block,
    given_array,
    initialise_from_clusters,
    log,
    make_family,
    most_probable,
    posterior,
)
from skseq.learn import MAX_STARTS, EMRun, Workers, best_em_run, progress_bar, warn_unconverged
from skseq.tables import RowFormat, read_later_rows, record_input


class GaussianMixture(HasEmission, DensityMixin, BaseEstimator):
    """Mixture of Gaussians, fitted by expectation-maximisation from k-means.

    `X` is an array, a sparse matrix, a DataFrame or a list of feature dicts. A sparse matrix is
    never made dense. None, NaN and absent keys are missing values, and are summed out. Strings and
    bools are categorical, and independent within a component.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : {"spherical", "diag", "tied", "full"}, default="full"
        A sparse matrix needs one of the first two.
    min_variance : float, default=1e-6
        As in `skseq.emissions.Gaussian`.
    n_init : int, default=1
        How many starts to try.
    weights_init : array-like of shape (n_components,), optional
    means_init : array-like of shape (n_components, n_columns), optional
    covariances_init : array-like, shaped like `covariances_`, optional
        Where to start.
    max_iter : int, default=1000
    tol : float, default=1e-3
        Stop when an iteration gains less log-likelihood than this for each row.
    warm_start : bool, default=False
        Whether `fit` goes on from the current parameters.
    n_jobs : int, optional
        Threads. Results do not depend on it.
    random_state : int or RandomState, optional
    verbose : bool, default=False

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    means_, covariances_ : ndarray
        As in `skseq.emissions.Gaussian`. The columns of dicts are their sorted numeric keys.
    distribution_ : Emission
    n_iter_, converged_, loss_curve_
        As in `HMM`.

    Examples
    --------
    >>> X = [[0.0], [0.2], [9.8], [10.0]]
    >>> sorted(GaussianMixture(2, random_state=0).fit(X).means_.ravel().round(1).tolist())
    [0.1, 9.9]
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        min_variance: float = 1e-6,
        n_init: int = 1,
        weights_init: Any = None,
        means_init: Any = None,
        covariances_init: Any = None,
        max_iter: int = 1000,
        tol: float = 1e-3,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.min_variance = min_variance
        self.n_init = n_init
        self.weights_init = weights_init
        self.means_init = means_init
        self.covariances_init = covariances_init
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.dict = tags.input_tags.string = True
        tags.input_tags.sparse = self.covariance_type not in ("tied", "full")
        return tags

    @atomic
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the parameters. If this fails, the model stays as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns), or list of dicts
        y : ignored

        Returns
        -------
        self
        """
        check_number("n_init", self.n_init, 1, integer=True, at_most=MAX_STARTS)
        for name in ("n_components", "max_iter"):
            check_number(name, getattr(self, name), 1, integer=True)
        check_number("tol", self.tol, 0)
        check_option("warm_start", self.warm_start, (True, False))
        resumes = self.warm_start and "weights_" in vars(self)
        row_format = self._row_format if resumes else RowFormat.infer(X, True, with_bools=True)
        observations = Observations(read_later_rows(self, X) if resumes else row_format.read(X))
        if (n_rows := observations.n_tokens) < self.n_components:
            raise ValueError(
                f"X has n_samples={n_rows}, fewer than n_components={self.n_components}"
            )
        family = self._family(observations, resumes)
        encoded = family.encode(observations)
        blocks = list(by_block(lambda *block: block, encoded, self.n_components))
        n_starts = 1 if resumes or family.has_initial_values else self.n_init
        with Workers(self.n_jobs) as workers, progress_bar("GaussianMixture", self.verbose) as show:
            models = (
                [_Mixed(self.weights_, family)]
                if resumes
                else self._starts(family, encoded, n_starts)
            )
            climbs = (EMRun(model, blocks, n_rows, workers) for model in models)
            best = best_em_run(climbs, n_starts, self.max_iter, self.tol, show)
        if not best.converged:
            warn_unconverged(self, len(best.losses), self.max_iter)
        self.weights_: Array = best.model.weights
        self.emission_, self.distribution_ = "gaussian", best.model.family
        self._settings = self._family_settings()
        self.loss_curve_ = np.array(best.losses)
        self.n_iter_, self.converged_ = len(best.losses), best.converged
        record_input(self, X, row_format)
        return self

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """Fit, and give the training rows' components."""
        return self.fit(X).predict(X)

    def predict(self, X: Any) -> Array:
        """Give each row's most probable component, as an array of shape (n_rows,)."""
        return most_probable(self._joint(X))

    def predict_proba(self, X: Any) -> Array:
        """Give P(component | row), as an array of shape (n_rows, n_components)."""
        return np.ascontiguousarray(posterior(self._joint(X))[1])

    def score_samples(self, X: Any) -> Array:
        """Give each row's log density, as an array of shape (n_rows,)."""
        return softmax(self._joint(X))[0]

    def score(self, X: Any, y: Any = None) -> float:
        """Give the mean log density of the rows."""
        return float(self.score_samples(X).mean())

    def aic(self, X: Any) -> float:
        """Give Akaike's criterion, ``2 * n_parameters - 2 * log-likelihood``; lower is better."""
        return float(-2 * self.score_samples(X).sum() + 2 * self._n_parameters())

    def bic(self, X: Any) -> float:
        """Give Schwarz's criterion, which has log(n_rows) in place of the first 2 of `aic`."""
        logs = self.score_samples(X)
        return float(-2 * logs.sum() + np.log(len(logs)) * self._n_parameters())

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Draw rows of shape (n_samples, n_columns) by `random_state`, with their components."""
        check_is_fitted(self)
        check_result("n_samples", n_samples, self.means_.shape[1])
        random = check_seed(self.random_state)
        components = random.choice(len(self.weights_), n_samples, p=self.weights_)
        return self.distribution_.sample(components, random), components

    def _family(self, observations: Observations, resumes: bool) -> Emission:
        if resumes:
            self._check_same_family("warm_start")
            if len(self.weights_) != self.n_components:
                raise ValueError("warm_start needs the same n_components")
            family = self.distribution_.copy()
            family.fit_encoding(observations)
            return family
        given = self.means_init, self.covariances_init
        gaussian = Gaussian(self.covariance_type, self.min_variance, *given)
        return make_family(gaussian, observations, 1.0, gaussian)[1]

    def _starts(self, family: Emission, X: Any, n_starts: int) -> Iterator["_Mixed"]:
        random, n = check_seed(self.random_state), self.n_components
        for _ in range(n_starts):
            weights = initialise_from_clusters(own := family.copy(), X, n, random)
            if self.weights_init is not None:
                given = given_array("weights_init", self.weights_init, (n,))
                weights = as_distributions("weights_init", given)
            yield _Mixed(weights, own)

    def _joint(self, X: Any) -> Array:
        observations = Observations(read_later_rows(self, X))
        model = _Mixed(self.weights_, self.distribution_)
        encoded = model.family.encode(observations)
        return np.concatenate(
            list(by_block(lambda rows, _: model.joint(rows), encoded, len(model.weights)))
        )

    def _n_parameters(self) -> int:
        return len(self.weights_) - 1 + self.distribution_.n_parameters()


class _Mixed:
    """Components' weights and their family, as EM improves them."""

    def __init__(self, weights: Array, family: Emission) -> None:
        self.weights, self.family = weights, family

    def joint(self, X: Any) -> Array:
        return self.family.scores(X, len(self.weights)) + log(self.weights)

    def expect(self, block: tuple[Any, slice]) -> tuple[float, tuple[Array, Any]]:
        log_z, shares = posterior(self.joint(block[0]), block[1].start)
        return log_z.sum(), (np.einsum("ij->j", shares), self.family.summarise(block[0], shares))

    def maximise(self, statistics: tuple[Array, Any]) -> None:
        self.weights = statistics[0] / statistics[0].sum()
        self.family.update(statistics[1])

    def log_prior(self) -> float:
        return self.family.log_prior()
