"""The multi-class perceptron."""

from typing import Any, Self

import numpy as np
from numpy.random import RandomState
from scipy.sparse import csr_array, issparse

from skseq._calls import atomic
from skseq._jit import Array
from skseq.corpus import check_number, check_option, check_seed, read_classes
from skseq.flat._classifier import LinearClassifier, choose_held_out, temperature_of
from skseq.flat._matrix import Source
from skseq.flat._task import RowTask, any_class
from skseq.learn import Workers, progress_bar, warn_unconverged
from skseq.linear import Edges, Ledger, Schedule, Trained, train_perceptron


class Perceptron(LinearClassifier):
    """Multi-class perceptron, averaged by default (Freund and Schapire 1999).

    After each row that it gets wrong, it adds the row to the right class's weights and subtracts
    it from those of its own guess. `X` is an array, a sparse matrix, a DataFrame or a list of
    feature dicts. Columns of large values are scaled down for the updates.

    Parameters
    ----------
    average : bool, default=True
        Whether the model is the mean of the weights over all steps, or their last value.
    calibrate : bool, default=True
        Whether to fit `temperature_`, which nearly doubles the time: another perceptron is trained
        without a fifth of the rows, and scores them. The predicted classes do not change.
    fit_intercept : bool, default=True
    class_weight : mapping from class to float, or "balanced", optional
        Multiplies the sample weights, and so the size of an update.
    max_iter : int, default=1000
        The most passes over the data.
    tol : float, default=1e-3
    n_iter_no_change : int, default=5
        Stop when that many passes together lower the share of wrong rows by no more than `tol`.
    warm_start : bool, default=False
        Whether `fit` goes on as `partial_fit` does, though for many passes.
    random_state : int, RandomState or None, default=0
        Chooses the order of the rows, and those to hold out.
    verbose : bool, default=False

    Attributes
    ----------
    classes_, coef_, intercept_
        As in `MaxEnt`.
    temperature_ : float
        Probabilities are softmax(scores / temperature). It is 1 unless `fit` calibrated, on twenty
        rows or more.
    n_iter_ : int
    converged_ : bool
    loss_curve_ : ndarray of shape (n_iter_,)
        The share of the rows that each pass got wrong.

    Examples
    --------
    >>> model = Perceptron().partial_fit([{"word": "good"}], ["up"], classes=["up", "down"])
    >>> model.partial_fit([{"word": "bad"}] * 5, ["down"] * 5).predict([{"word": "bad"}]).tolist()
    ['down']
    """

    def __init__(
        self,
        average: bool = True,
        calibrate: bool = True,
        *,
        fit_intercept: bool = True,
        class_weight: Any = None,
        max_iter: int = 1000,
        tol: float = 1e-3,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.average = average
        self.calibrate = calibrate
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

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
        random, ledger = self._check_parameters(), self._earlier() if self.warm_start else None
        rows, facts, classes, codes, weights = self._read(X, y, None, sample_weight, ledger)
        with progress_bar("Perceptron", self.verbose) as show:
            schedule = Schedule(
                self.max_iter, self.tol, lambda loss, _: show(loss), self.n_iter_no_change
            )
            table, trained = self._train(
                rows, codes, weights, len(classes), ledger, schedule, random
            )
        temperature = self.temperature_ if ledger and self.calibrate else 1.0
        if (
            self.calibrate
            and temperature == 1
            and (held := choose_held_out(codes, weights, 0.2, random)).any()
        ):
            schedule = schedule._replace(watch=lambda *_: False)
            other, _ = self._train(
                rows, codes, weights * ~held, len(classes), None, schedule, random
            )
            temperature = temperature_of(
                rows[held] @ other[:-1] + other[-1], codes[held], weights[held]
            )
        if not trained.converged:
            warn_unconverged(self, len(trained.losses), self.max_iter)
        return self._keep(table, trained, classes, temperature, facts)

    @atomic
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows in one pass. Dicts may bring new features.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.
        classes : array-like of shape (n_classes,), optional
            All the classes that will occur. The first call needs it, unless its `y` has them all.

        Returns
        -------
        self
        """
        random, ledger = self._check_parameters(), self._earlier()
        if str(self.class_weight) == "balanced":
            raise ValueError("partial_fit cannot know class_weight='balanced'; give a mapping")
        rows, facts, classes, codes, weights = self._read(X, y, classes, sample_weight, ledger)
        table, trained = self._train(rows, codes, weights, len(classes), ledger, None, random)
        if ledger:
            trained = trained._replace(losses=[*self.loss_curve_, *trained.losses])
        return self._keep(table, trained, classes, self.temperature_ if ledger else 1.0, facts)

    def _check_parameters(self) -> RandomState:
        for name in ("average", "calibrate", "fit_intercept", "warm_start"):
            check_option(name, getattr(self, name), (True, False))
        for name in ("max_iter", "n_iter_no_change"):
            check_number(name, getattr(self, name), 1, integer=True)
        check_number("tol", self.tol, 0)
        return check_seed(self.random_state)

    def _earlier(self) -> Ledger | None:
        return vars(self).get("_ledger")

    def _read(
        self, X: Any, y: Any, classes: Any, sample_weight: Any, ledger: Ledger | None
    ) -> tuple[Any, Source, Array, Array, Array]:
        rows, facts = self._more_matrix(X) if ledger else self._first_matrix(X)
        if ledger and issparse(rows) == bool(ledger.pattern.shapes):  # keep the first call's form
            rows = rows.toarray() if issparse(rows) else csr_array(rows)
        classes, codes = read_classes(
            y, rows.shape[0], declared=classes, earlier=self.classes_ if ledger else None
        )
        return rows, facts, classes, codes, self._weigh(classes, codes, sample_weight)

    def _train(
        self,
        rows: Any,
        codes: Array,
        weights: Array,
        n_classes: int,
        ledger: Ledger | None,
        schedule: Schedule | None,
        random: RandomState,
    ) -> tuple[Array, Trained]:
        allowed = any_class(n_classes)
        is_start = np.arange(n_classes + 1)[:, None] == n_classes
        edges = Edges(allowed, allowed & is_start & bool(self.fit_intercept))
        found = RowTask(rows, codes, weights, edges, Workers(), ledger)
        trained = train_perceptron(found.task, ledger, schedule, random, self.average)
        return found.table(trained.weights), trained

    def _keep(
        self, table: Array, trained: Trained, classes: Array, temperature: float, facts: Source
    ) -> Self:
        self._set_table(table)
        self._ledger, self.classes_ = trained.ledger, classes
        self.temperature_: float = temperature
        self.loss_curve_: Array = np.array(trained.losses)
        self.n_iter_, self.converged_ = len(trained.losses), trained.converged
        self._remember(facts)
        return self
