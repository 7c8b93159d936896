"""The linear-chain conditional random field."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from skseq._jit import Array
from skseq.corpus import Corpus, check_number, check_option
from skseq.learn import Result, Workers, progress_bar
from skseq.linear import ChainLoss, Edges, Layout, train
from skseq.tagging._base import BaseTagger, TokenScorer, TrainingSet


class CRF(BaseTagger):
    """Linear-chain conditional random field (Lafferty, McCallum and Pereira 2001).

    Training minimises CRFsuite's objective, so tuned `c1` and `c2` carry over::

        sum(sample_weight * -log P(y | x)) + c1 * sum(abs(w)) + c2 * sum(w ** 2)

    Parameters
    ----------
    c1 : float, default=0.0
        L1 penalty. Above zero it drives most weights to exactly zero, and they are not stored.
    c2 : float, default=0.1
        L2 penalty.
    solver : {"lbfgs"}, default="lbfgs"
        L-BFGS, which becomes OWL-QN when `c1` is above zero.
    pairs : {"seen", "all"}, default="seen"
        Whether a feature has weights only for the labels that it occurs with, or for all.
        Dense vectors always have weights for all.
    transitions : {"all", "seen"}, default="all"
        Whether every allowed transition has a weight, or only those in the training labels.
        The others score 0; they are not forbidden.
    min_count : int, default=1
        Leave out the features that are non-zero fewer times in the training data.
    constraints : {"auto", "bio", "bioes", "bilou", "iob1"}, None or list of pairs, default="auto"
        Which label may follow which, in training and prediction. ``"auto"`` takes the scheme of
        labels such as ``B-PER``, if at most 1% of the spans break it. Under a scheme, broken
        spans are trained on in valid form. A list holds the allowed (label, next label) pairs.
    fit_boundaries : bool, default=True
        Whether to learn weights for a sequence's first and last label.
    decoder : {"viterbi", "marginal"}, default="viterbi"
        Whether `predict` gives the best path, or the arg max of `predict_proba`, which may
        break the constraints.
    max_iter : int, default=1000
    tol : float, default=5e-4
        Stop when ten iterations together lower the loss by less than this share of it.
    n_jobs : int, optional
        Threads; None is one, and -1 is one a core. Results do not depend on it.
    random_state : int or RandomState, optional
        L-BFGS draws nothing, so every value gives the same model.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    scheme_ : str or None
        The tag scheme that constrains the model.
    n_iter_ : int
    converged_ : bool
    loss_curve_ : ndarray of shape (n_iter_,)
        The objective after each iteration.

    Examples
    --------
    >>> X = [[{"word": "red"}, {"word": "fox"}], [{"word": "fox"}]]
    >>> crf = CRF().fit(X, [["ADJ", "NOUN"], ["NOUN"]])
    >>> crf.predict([[{"word": "red"}, {"word": "hen"}]]).tolist()
    [['ADJ', 'NOUN']]
    >>> sorted(crf.state_features_)
    [('word:fox', 'NOUN'), ('word:red', 'ADJ')]
    """

    def __init__(
        self,
        c1: float = 0.0,
        c2: float = 0.1,
        *,
        solver: str = "lbfgs",
        pairs: str = "seen",
        transitions: str = "all",
        min_count: int = 1,
        constraints: Any = "auto",
        fit_boundaries: bool = True,
        decoder: str = "viterbi",
        max_iter: int = 1000,
        tol: float = 5e-4,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.c1 = c1
        self.c2 = c2
        self.solver = solver
        self.pairs = pairs
        self.transitions = transitions
        self.min_count = min_count
        self.constraints = constraints
        self.fit_boundaries = fit_boundaries
        self.decoder = decoder
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the weights. If this fails, the model stays as it was.

        Parameters
        ----------
        X : iterable of sequences, or Corpus
            A sequence is a list of tokens, or an array of shape (n_tokens, n_values). A token
            is a dict of features, a list of feature names or a vector.
        y : iterable of label lists, shaped like `X`
            All strings or all integers.
        sample_weight : array-like of shape (n_sequences,), optional
            A weight of zero leaves the sequence out.

        Returns
        -------
        self
        """
        self._check_parameters()
        with Workers(self.n_jobs) as workers:
            data = self._training_set(X, y, sample_weight)
            layout = Layout(data.corpus, data.labels, self.pairs == "all", self.min_count)
            edges = self._edges(data)
            result = self._optimise(data, layout, edges, workers)
        weights, chain = layout.weights(result.x), edges.chain(result.x[layout.size :])
        if not result.converged:
            advice = "max_iter" if len(result.losses) == self.max_iter else "c2"
            warnings.warn(
                f"CRF did not converge in {len(result.losses)} iterations; raise {advice} or tol",
                ConvergenceWarning,
                stacklevel=2,
            )
        self._weights, self._chain = weights, chain
        self.classes_, self.scheme_ = data.labels.classes, data.scheme
        self.n_iter_, self.converged_ = len(result.losses), result.converged
        self.loss_curve_ = np.array(result.losses)
        return self

    def _check_parameters(self) -> None:
        for name in ("c1", "c2", "tol"):
            check_number(name, getattr(self, name), 0)
        for name in ("min_count", "max_iter"):
            check_number(name, getattr(self, name), 1, integer=True)
        check_option("solver", self.solver, ("lbfgs",))
        check_option("pairs", self.pairs, ("seen", "all"))
        check_option("transitions", self.transitions, ("all", "seen"))
        check_option("fit_boundaries", self.fit_boundaries, (True, False))
        try:
            check_random_state(self.random_state)
        except ValueError as error:
            raise ValueError(f"random_state: {error}") from None

    def _edges(self, data: TrainingSet) -> Edges:
        weighted = data.allowed.copy()
        if self.transitions == "seen":
            weighted[:-1, :-1] &= data.labels.count_steps(data.sample_weight)[:-1, :-1] > 0
        if not self.fit_boundaries:
            weighted[-1] = weighted[:, -1] = False
        weighted[-1, -1] = False
        return Edges(data.allowed, weighted)

    def _optimise(
        self, data: TrainingSet, layout: Layout, edges: Edges, workers: Workers
    ) -> Result:
        # With weights of mean 1, tolerances and float32 serve for any scale of sample_weight.
        unit = float(np.sum(data.sample_weight / np.count_nonzero(data.sample_weight)))
        weights = data.sample_weight / unit
        c1, c2 = (min(float(c) / unit, 1e300) for c in (self.c1, self.c2))
        loss = partial(ChainLoss, data.corpus, data.labels, weights, layout, edges, c1, c2, workers)
        with progress_bar("CRF", self.verbose) as show:
            x, losses, converged = train(
                loss,
                layout,
                np.zeros(layout.size + edges.weighted.sum()),
                max_iter=self.max_iter,
                tol=float(self.tol),
                workers=workers,
                report=lambda value: show(value * unit),
            )
        return Result(x, [value * unit for value in losses], converged)

    def _scorer(self, corpus: Corpus) -> TokenScorer:
        return self._weights.match(corpus)

    @property
    def feature_names_(self) -> Array:
        """The features that have weights, of shape (n_features,). A vector's are ``key[i]``."""
        check_is_fitted(self)
        return np.array(self._weights.feature_names(), dtype=object)

    @property
    def coef_(self) -> csr_array:
        """The features' weights, as a sparse copy of shape (n_classes, n_features)."""
        check_is_fitted(self)
        return self._weights.to_matrix().T.tocsr()

    @property
    def transitions_(self) -> Array:
        """Scores from row to column, of shape (n_classes, n_classes); -inf where forbidden."""
        check_is_fitted(self)
        return self._chain.transitions

    @property
    def start_(self) -> Array:
        """Scores of the first label, of shape (n_classes,); -inf where forbidden."""
        check_is_fitted(self)
        return self._chain.start

    @property
    def stop_(self) -> Array:
        """Scores of the last label, of shape (n_classes,); -inf where forbidden."""
        check_is_fitted(self)
        return self._chain.stop

    @property
    def state_features_(self) -> dict[tuple[str, Any], float]:
        """A new dict from (feature, label) to each weight that is not zero."""
        names, weights = self.feature_names_, self._weights.to_matrix().tocoo()
        keys = zip(names[weights.row].tolist(), self.classes_[weights.col].tolist(), strict=True)
        return dict(zip(keys, weights.data.tolist(), strict=True))

    @property
    def transition_features_(self) -> dict[tuple[Any, Any], float]:
        """A new dict from (label, next label) to each weight that is neither zero nor forbidden."""
        scores, labels = self.transitions_, self.classes_.tolist()
        pairs = np.argwhere(np.isfinite(scores) & (scores != 0))
        return {(labels[i], labels[j]): float(scores[i, j]) for i, j in pairs}
