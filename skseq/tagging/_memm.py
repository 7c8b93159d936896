"""The maximum-entropy Markov model."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import RandomState
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils.validation import check_is_fitted

from skseq._calls import atomic
from skseq._jit import Array
from skseq.chain import Choices
from skseq.corpus import Candidates, Corpus, Labels, check_number, describe
from skseq.learn import Workers
from skseq.linear import (
    Edges,
    Intercepts,
    Ledger,
    LocalLoss,
    Matched,
    Problem,
    Schedule,
    Task,
    Trained,
    likelihood_of,
)
from skseq.tagging._base import DECODERS
from skseq.tagging._batch import Batch, TokenScorer
from skseq.tagging._classifier import Classifier, offsets_between
from skseq.tagging._fitting import TrainedTagger, edge_keys_of, weighted_steps
from skseq.tagging._training import read_training_set


class MEMM(TrainedTagger):
    """Maximum-entropy Markov model (McCallum, Freitag and Pereira 2000).

    A classifier gives P(label | previous labels, token), over the labels that the constraints
    allow there. Their product is the probability of a labelling, and all inference is exact. It
    trains faster than a CRF, but later tokens cannot correct an earlier choice (label bias).

    Parameters
    ----------
    estimator : scikit-learn classifier with `predict_proba`, optional
        It is cloned. Its rows hold the token's features and the previous labels, and are sparse
        unless all features are vectors or it takes no sparse input. It trains on the tokens whose
        label and history are certain, and has no weights to show or explain. By default the model
        is log-linear, as `MaxEnt` is, and only then do the parameters from `c1` on apply, apart
        from `min_count`, `constraints`, `n_jobs` and `random_state`, which seeds an unseeded one.
    order : {0, 1, 2}, default=1
        How many earlier labels the classifier sees. Order 0 is a plain token classifier with an
        unpenalised intercept, of whose labellings the constraints then rule some out.
    decoder : {"viterbi", "greedy", "marginal"}, default="viterbi"
        Whether `predict` gives the best path, the likeliest label at each token from left to
        right, or the arg max of `predict_proba`. Only the last can break the constraints.
    edge_features : True or list of str, optional
        All features, or those under these keys, are also joined to the previous label.
    c1 : float, default=0.0
    c2 : float, default=0.5
        L1 and L2 penalties, as in `CRF`.
    pairs, min_count, constraints, class_weight, max_iter, tol, early_stopping
        As in `CRF`.
    validation_fraction, n_iter_no_change, warm_start, n_jobs, random_state, verbose
        As in `CRF`.

    Attributes
    ----------
    classes_, scheme_
        As in `CRF`.
    n_iter_, converged_, loss_curve_, validation_scores_
        As in `CRF`, if there is no `estimator`.

    Examples
    --------
    >>> from sklearn.naive_bayes import BernoulliNB
    >>> X = [[{"word": "red"}, {"word": "fox"}], [{"word": "fox"}]]
    >>> memm = MEMM(BernoulliNB()).fit(X, [["ADJ", "NOUN"], ["NOUN"]])
    >>> memm.predict([[{"word": "red"}, {"word": "hen"}]]).tolist()
    [['ADJ', 'NOUN']]
    """

    _decoders = (*DECODERS, "greedy")

    def __init__(
        self,
        estimator: Any = None,
        order: int = 1,
        decoder: str = "viterbi",
        edge_features: Any = None,
        *,
        c1: float = 0.0,
        c2: float = 0.5,
        pairs: str = "seen",
        min_count: int = 1,
        constraints: Any = "auto",
        class_weight: Any = None,
        max_iter: int = 1000,
        tol: float = 5e-4,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.order = order
        self.decoder = decoder
        self.edge_features = edge_features
        self.c1 = c1
        self.c2 = c2
        self.pairs = pairs
        self.min_count = min_count
        self.constraints = constraints
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.tol = tol
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def estimator_(self) -> Any:
        """The fitted copy of `estimator`; None without one, or if there was only one label."""
        check_is_fitted(self)
        return self._classifier and self._classifier.estimator

    @atomic
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the local classifier. If this fails, the model stays as it was.

        Parameters
        ----------
        X, y, sample_weight
            As in `CRF.fit`.

        Returns
        -------
        self
        """
        if self.estimator is None:
            return super().fit(X, y, sample_weight)
        self._check_parameters()
        with Workers(self.n_jobs) as workers:
            data = read_training_set(X, y, sample_weight, self.constraints)
            classifier = Classifier(self._seeded(), self._task(*data[:2], workers))
        for name in _OF_OUR_OWN_MODEL:
            self.__dict__.pop(name, None)
        self._classifier: Classifier | None = classifier
        self._chain, self._choices = classifier.chain, classifier.choices
        self.classes_, self.scheme_ = data.examples.y.classes, data.scheme
        return self

    def _seeded(self) -> Any:
        """Copy the estimator, and give it our seed wherever it has none."""
        parameters = self.estimator.get_params().items()
        unset = [key for key, value in parameters if key.endswith("random_state") and value is None]
        return clone(self.estimator).set_params(**dict.fromkeys(unset, self.random_state))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for name in ("c1", "c2"):
            check_number(name, getattr(self, name), 0)
        check_number("order", self.order, 0, integer=True, at_most=2)
        if self.order == 0 and self.edge_features:
            raise ValueError("edge_features need a previous label, which order=0 does not see")
        if self.estimator is None:
            return
        is_estimator = isinstance(self.estimator, BaseEstimator)
        if not (
            is_estimator
            and is_classifier(self.estimator)
            and hasattr(self.estimator, "predict_proba")
        ):
            raise TypeError(
                f"estimator must be a classifier with predict_proba, got {describe(self.estimator)}"
            )
        defaults = MEMM()
        for name in ("c1", "c2", "class_weight", "early_stopping", "warm_start"):
            if not np.array_equal(getattr(self, name), getattr(defaults, name)):
                raise ValueError(f"{name} does not apply to an estimator; set that one's own")

    def _edge_keys(self) -> list[str] | None:
        return edge_keys_of(self.edge_features)

    def _choose_edges(self, y: Candidates, allowed: Array, earlier: Ledger | None) -> Edges:
        if self.order == 0:
            return Intercepts(allowed)
        weighted = weighted_steps(allowed, start=True, stop=False)
        return Edges(allowed, weighted, self.order, bool(self.edge_features))

    def _train(
        self, task: Task, ledger: Ledger | None, schedule: Schedule | None, random: RandomState
    ) -> Trained:
        assert schedule is not None
        return Problem(LocalLoss, task, self.c1, self.c2).lbfgs(ledger, schedule)

    def _validator(self, held: Task) -> Callable[[Array], float]:
        return likelihood_of(LocalLoss, held)

    def _set_inference(self, edges: Edges, edge_weights: Array) -> None:
        chain = edges.chain(edge_weights, local=True)
        if edges.order:
            self._choices = edges.choices(edge_weights)
        else:
            self._choices = Choices.between(edges.pair_scores(edge_weights))
        self._chain, self._classifier = chain, None

    def _scorer(self, corpus: Corpus) -> TokenScorer:
        if self._classifier:
            return self._classifier.match(corpus)
        matched = self._weights.match(corpus)
        return _Normalised(matched, self._choices) if self._edges.order else matched

    def _decode(self, batch: Batch) -> Array:
        if self.decoder != "greedy":
            return super()._decode(batch)
        local = batch.scorer.matched if isinstance(batch.scorer, _Normalised) else batch.scorer
        return batch.by_block(
            lambda scores, offsets, _: self._choices.greedy(scores, offsets), local.scores
        )

    def _check_weights(self) -> None:
        super()._check_weights()
        if self._classifier:
            raise AttributeError("a MEMM with an estimator has no weights of its own")

    def _normalisers(self, matched: Matched, path: Array) -> Array:
        if self._edges.order == 0:
            return super()._normalisers(matched, path)
        offsets = matched.corpus.offsets
        history = Labels(self.classes_, path, offsets).history(self._edges.order + 1)[:, :-1]
        log_z = self._choices.log_normalisers(matched.scores(0, len(path)), offsets)
        return log_z[np.arange(len(path)), self._edges.states.find(history)]


_OF_OUR_OWN_MODEL = (
    "_weights",
    "_edges",
    "_edge_weights",
    "n_iter_",
    "converged_",
    "loss_curve_",
    "validation_scores_",
)


class _Normalised(NamedTuple):
    """Linear scores, as log probabilities for the chain."""

    matched: Matched
    choices: Choices

    def scores(self, low: int, high: int) -> Array:
        offsets = offsets_between(self.matched.corpus, low, high)
        return self.choices.normalised(self.matched.scores(low, high), offsets)

    def share_known(self) -> float:
        return self.matched.share_known()
