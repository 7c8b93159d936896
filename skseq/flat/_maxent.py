"""The maximum-entropy classifier."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils import Tags

from skseq._calls import atomic
from skseq._jit import Array
from skseq.chain import softmax
from skseq.corpus import Observations, check_number, check_option, check_seed, read_classes
from skseq.emissions import one_hot
from skseq.flat._classifier import LinearClassifier
from skseq.flat._offsets import centre_of, shifted
from skseq.flat._saga import saga
from skseq.flat._task import RowTask, any_class
from skseq.learn import Workers, progress_bar, warn_unconverged
from skseq.linear import Intercepts, Ledger, LocalLoss, Problem, Schedule, Trained

# With no more values times classes than this, going on to full precision costs next to nothing.
_TINY = 20_000


class MaxEnt(LinearClassifier):
    """Multinomial logistic regression (Berger, Della Pietra and Della Pietra 1996).

    Training minimises this, in which the intercepts are not among the weights w::

        sum(sample_weight * -log P(y | x)) + c1 * sum(abs(w)) + c2 * sum(w ** 2)

    Two classes share one vector, so ``c2 = 1 / (2 * C)`` is scikit-learn's `LogisticRegression`.
    `X` is an array, a sparse matrix, a DataFrame or a list of feature dicts, and needs no scaling.

    Parameters
    ----------
    c1 : float, default=0.0
    c2 : float, default=0.5
        The L1 and L2 penalties.
    solver : {"lbfgs", "cg", "gis", "sgd"}, default="lbfgs"
        L-BFGS, conjugate gradient, generalised iterative scaling, or stochastic gradient (SAGA).
        All have the same optimum. The last is fastest on text whose rows are about equally long,
        and the first on anything else. ``"cg"`` and ``"gis"`` need ``c1=0``, and ``"gis"``
        needs values that are not negative.
    fit_intercept : bool, default=True
    class_weight : mapping from class to float, or "balanced", optional
        Multiplies the sample weights. ``"balanced"`` gives each class the same total.
    max_iter : int, default=1000
    tol : float, default=1e-4
        Stop when ten iterations together lower the loss by less than this share of it. On tiny
        data L-BFGS then goes on to full precision.
    warm_start : bool, default=False
        Whether `fit` starts from the current weights, if the classes are the same.
    n_jobs : int, optional
        Threads, which pay from some 50,000 rows on. Results do not depend on it.
    random_state : int or RandomState, optional
        Only ``"sgd"`` needs it.
    verbose : bool, default=False

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
        Its columns are named by `feature_names_`.
    intercept_ : ndarray of shape (n_classes,) or (1,)
    n_iter_, converged_, loss_curve_
        As in `CRF`.

    Examples
    --------
    >>> X, y = [{"word": "good"}, {"word": "bad", "loud": True}], ["up", "down"]
    >>> MaxEnt().fit(X, y).predict([{"word": "good", "new": 3}]).tolist()
    ['up']
    """

    def __init__(
        self,
        c1: float = 0.0,
        c2: float = 0.5,
        solver: str = "lbfgs",
        *,
        fit_intercept: bool = True,
        class_weight: Any = None,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.c1 = c1
        self.c2 = c2
        self.solver = solver
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.solver == "gis"
        return tags

    @atomic
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the weights. If this fails, the model stays as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns), or list of dicts
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        self
        """
        self._check_parameters()
        rows, facts = self._first_matrix(X, [np.float64, np.float32])
        classes, codes = read_classes(y, rows.shape[0])
        weights = self._weigh(classes, codes, sample_weight)
        rows, centre, units = self._conditioned(rows, weights)
        table = np.zeros((rows.shape[1] + 1, len(classes)))
        if self.warm_start and np.array_equal(self.__dict__.get("classes_", []), classes):
            old = self._table_for(facts.names())
            old[-1] = (old[-1] + centre @ old[:-1]) * self.fit_intercept
            old[:-1] *= units[:, None]
            scores = rows @ old[:-1] + old[-1]
            losses = softmax(scores)[0] - scores[np.arange(len(codes)), codes]
            if np.average(losses, weights=weights) < np.log(len(classes)):  # else zeros are nearer
                table = old
        with Workers(self.n_jobs) as workers, progress_bar("MaxEnt", self.verbose) as show:
            schedule = Schedule(self.max_iter, self.tol, lambda loss, _: show(loss))
            trained = self._train((rows, codes, weights), table, schedule, workers)
        if not trained.converged:
            warn_unconverged(self, len(trained.losses), self.max_iter)
        table = trained.weights
        table[:-1] /= units[:, None]
        table[-1] -= centre @ table[:-1]
        table[-1] -= table[-1].mean()
        self._set_table(table)
        self.classes_, self.loss_curve_ = classes, np.array(trained.losses)
        self.n_iter_, self.converged_ = len(trained.losses), trained.converged
        self._remember(facts)
        return self

    def _check_parameters(self) -> None:
        for name in ("c1", "c2", "tol"):
            check_number(name, getattr(self, name), 0)
        check_number("max_iter", self.max_iter, 1, integer=True)
        check_option("solver", self.solver, ("lbfgs", "cg", "gis", "sgd"))
        for name in ("fit_intercept", "warm_start"):
            check_option(name, getattr(self, name), (True, False))
        if self.c1 and self.solver in ("cg", "gis"):
            raise ValueError(f"solver={self.solver!r} needs a smooth loss, so c1 must be 0")

    def _conditioned(self, rows: Any, weights: Array) -> tuple[Any, Array, Array]:
        """Give ``(rows - centre) / units``, and those two. The model is the same, but easier."""
        centre, units = np.zeros(rows.shape[1]), np.ones(rows.shape[1])
        if self.solver == "gis":
            why = "as 'gis' scales by ratios of counts (Negative values in data)"
            Observations(rows).refuse(lambda values: values < 0, f"no negative one, {why}")
            centre = _flat(rows.min(axis=0)) * self.fit_intercept
        elif self.fit_intercept:
            centre = centre_of(rows, weights)
        rows = shifted(rows, centre)
        if not (self.c1 or self.c2):  # then tiny values matter as much as any
            peaks = _flat(abs(rows).max(axis=0))
            units = np.where((peaks > 1e-300) & (peaks < 1), peaks, 1)
            rows = csr_array(rows * (1 / units)) if issparse(rows) else rows / units
        return rows, centre, units

    def _train(
        self, data: tuple[Any, Array, Array], table: Array, schedule: Schedule, workers: Workers
    ) -> Trained:
        """Go on from one table of weights to another."""
        edges = Intercepts(any_class(table.shape[1]), bool(self.fit_intercept))
        # Two classes each get half of the shared vector, whose squares sum to half of its own.
        c1, c2 = float(self.c1), float(self.c2) * (2 if table.shape[1] == 2 else 1)
        if self.solver == "sgd":
            return saga(
                data, table, (c1, c2, self.fit_intercept), schedule, check_seed(self.random_state)
            )
        found = RowTask(*data, edges, workers)
        start = found.task.ledger(found.vector(table)[None], 1.0) if table.any() else None
        trained = self._solve(Problem(LocalLoss, found.task, c1, c2), found, start, schedule, data)
        return trained._replace(weights=found.table(trained.weights))

    def _solve(
        self,
        problem: Problem,
        found: RowTask,
        start: Ledger | None,
        schedule: Schedule,
        data: tuple[Any, Array, Array],
    ) -> Trained:
        task, n_classes = found.task, found.task.edges.n_labels
        if self.solver == "cg":
            return problem.cg(start, schedule)
        if self.solver == "gis":
            rows, shares = data[0], one_hot(data[1], n_classes, data[2])
            units = found.table(task.units())[:, 0]
            counts = np.vstack([rows.T @ shares, shares.sum(axis=0)])
            total = (rows @ units[:-1])[data[2] > 0].max() + units[-1]
            return problem.gis(start, schedule, found.vector(counts), max(float(total), 1e-300))
        first = problem.lbfgs(start, schedule)
        left = self.max_iter - len(first.losses)
        if not (first.converged and left and task.layout.n_values * n_classes <= _TINY):
            return first
        rest = schedule._replace(max_iter=min(left, 200), tol=0)
        last = problem.lbfgs(task.ledger(first.weights[None], 1.0), rest)
        return Trained(last.weights, first.losses + last.losses, True)

    def _table_for(self, names: Array) -> Array:
        """Lay the current weights out for other columns, matched by name."""
        old = np.vstack([self.coef_.T, np.zeros(len(self.intercept_)), self.intercept_])
        index = {name: j for j, name in enumerate(self.feature_names_)}
        table = old[[*(index.get(name, -2) for name in names), -1]]
        return np.hstack([-table, table]) / 2 if table.shape[1] == 1 else table


def _flat(values: Any) -> Array:
    return (values.toarray() if issparse(values) else values).astype(np.float64).ravel()
