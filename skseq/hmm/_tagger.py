"""The hidden Markov model as a tagger, whose states are the labels."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skseq._jit import Array
from skseq.corpus import (
    Candidates,
    Corpus,
    Observations,
    Symbols,
    check_number,
    check_option,
    check_seed,
)
from skseq.emissions import (
    Emission,
    Gaussian,
    HasEmission,
    Words,
    choose,
    wants_symbols,
)
from skseq.hmm._labelled import Labelled
from skseq.learn import Climb, Workers, progress_bar, warn_unconverged
from skseq.tagging import DECODERS, BaseTagger, read_labels

UNLABELLED_SHARE = 0.2


class HMMTagger(HasEmission, BaseTagger):
    """Hidden Markov model whose states are the labels, fitted by counting.

    It takes words as they are, and guesses unknown ones from their shape and suffixes. It also
    takes what `HMM` does: other symbols, rows of numbers, or feature dicts whose keys are then
    independent. None and NaN are missing values. Where labels are hidden, EM goes on from the
    counts.

    Parameters
    ----------
    order : {1, 2}, default=1
        How many earlier labels a transition sees. Its counts are interpolated with those of the
        lower orders, the more so the more varied they are (Witten and Bell 1991).
    alpha : float, default=0.25
        The strength of all smoothing: what a word or symbol gains in counts over all labels, and
        the weight of the lower orders. With 0 the probabilities are the plain shares.
    emission : str or Emission, default="auto"
        As in `HMM`.
    covariance_type : {"spherical", "diag", "tied", "full"}, default="diag"
    unlabelled_weight : float or "auto", default="auto"
        Multiplies the sample weight of a sequence that has no label at all. On text, EM at full
        weight draws the states away from what the labels mean (Merialdo 1994). So for words and
        dicts, ``"auto"`` lets such sequences together weigh at most a fifth of the others.
        Otherwise it is 1.
    constraints, decoder
        As in `CRF`.
    max_iter : int, default=1000
    tol : float, default=1e-3
        EM stops when an iteration gains less log-likelihood than this for each token.
    n_jobs : int, optional
        Threads. Results do not depend on it.
    random_state : int or RandomState, optional
        Only mixtures need it.
    verbose : bool, default=False

    Attributes
    ----------
    classes_, scheme_
        As in `CRF`.
    emission_, distribution_
        As in `HMM`, with a component for each class.
    start_, end_ : ndarray of shape (n_classes,)
    transitions_ : ndarray of shape (n_classes, n_classes)
        Probabilities; each row and its `end_` sum to 1. At order 2 these two have a further first
        axis for the label before, whose last place is the start of the sequence.
    n_iter_, converged_, loss_curve_
        As in `HMM`. With no hidden labels there is one iteration, and no loss.

    Examples
    --------
    >>> X, y = [["we", "walked"], ["they", "talked"]], [["PRON", "VERB"]] * 2
    >>> HMMTagger().fit(X, y).predict([["they", "stalked"]]).tolist()
    [['PRON', 'VERB']]
    """

    _no_path_advice = "fit with alpha above 0 and constraints=None"

    def __init__(
        self,
        order: int = 1,
        alpha: float = 0.25,
        *,
        emission: Any = "auto",
        covariance_type: str = "diag",
        unlabelled_weight: float | str = "auto",
        constraints: Any = "auto",
        decoder: str = "viterbi",
        max_iter: int = 1000,
        tol: float = 1e-3,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.order = order
        self.alpha = alpha
        self.emission = emission
        self.covariance_type = covariance_type
        self.unlabelled_weight = unlabelled_weight
        self.constraints = constraints
        self.decoder = decoder
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def start_(self) -> Array:
        """P(first label)."""
        check_is_fitted(self)
        return self._steps.reshape(-1, len(self._steps))[-1, :-1].copy()

    @property
    def transitions_(self) -> Array:
        """P(next label | labels)."""
        check_is_fitted(self)
        return self._steps[..., :-1, :-1].copy()

    @property
    def end_(self) -> Array:
        """P(end | labels)."""
        check_is_fitted(self)
        return self._steps[..., :-1, -1].copy()

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Count, and run EM if labels are hidden. If this fails, the model stays as it was.

        Parameters
        ----------
        X : iterable of sequences, or Corpus
        y : iterable of label lists, shaped like `X`
            None is an unknown label and a set means "one of these".
        sample_weight : array-like of shape (n_sequences,), optional

        Returns
        -------
        self
        """
        self._check_parameters()
        observations = Observations.read(X, wants_symbols(self.emission))
        (labels, allowed, scheme, _), weights = read_labels(
            y, observations.offsets, sample_weight, self.constraints
        )
        weights = self._weigh(observations, labels, weights)
        if not weights.all():
            observations, labels = observations.only(weights > 0), labels.only(weights > 0)
        name, family = self._choose(observations, len(labels.classes))
        if family.is_given and not family.is_iterative:
            raise ValueError("HMMTagger starts from counts, so its emission can hold no values")
        data = family.encode(observations), labels, weights
        model = Labelled(*data, allowed, self.order, self.alpha, family)
        model.count(check_seed(self.random_state))
        with Workers(self.n_jobs) as workers, progress_bar("HMMTagger", self.verbose) as show:
            climb = Climb(model, model.blocks(), (weights * np.diff(labels.offsets)).sum(), workers)
            if is_latent := family.is_iterative or not labels.is_complete:
                climb.run(self.max_iter, self.tol, show)
        if is_latent and not climb.converged:
            warn_unconverged(self, len(climb.losses), self.max_iter)
        self._steps, self._chain = model.steps, model.chain
        self.emission_, self.distribution_ = name, family
        self.classes_, self.scheme_, self.loss_curve_ = (
            labels.classes,
            scheme,
            np.array(climb.losses),
        )
        self.n_iter_, self.converged_ = len(climb.losses) or 1, climb.converged or not is_latent
        return self

    def _check_parameters(self) -> None:
        check_number("order", self.order, 1, integer=True, at_most=2)
        check_number("max_iter", self.max_iter, 1, integer=True)
        for name in (
            "alpha",
            "tol",
            *["unlabelled_weight"] * (str(self.unlabelled_weight) != "auto"),
        ):
            check_number(name, getattr(self, name), 0)
        check_option("decoder", self.decoder, DECODERS)

    def _weigh(self, observations: Observations, labels: Candidates, weights: Array) -> Array:
        is_unlabelled = np.diff(labels.ends[labels.offsets]) == 0
        factor = 1.0 if isinstance(self.unlabelled_weight, str) else self.unlabelled_weight
        is_text = self._has_words(observations) or isinstance(observations.values, Corpus)
        if isinstance(self.unlabelled_weight, str) and is_text:
            known, unknown = np.bincount(is_unlabelled, weights * np.diff(labels.offsets), 2)
            factor = UNLABELLED_SHARE * known / max(unknown, UNLABELLED_SHARE * known)
        return weights * np.where(is_unlabelled, factor, 1)

    def _has_words(self, observations: Observations) -> bool:
        values = observations.values
        return isinstance(values, Symbols) and {*map(type, values.symbols)} == {str}

    def _choose(self, observations: Observations, n_labels: int) -> tuple[str, Emission]:
        gaussian = Gaussian(self.covariance_type)
        if self._has_words(observations) and str(self.emission) == "auto":
            return "categorical", choose(Words(self.alpha), observations, self.alpha, gaussian)[1]
        return choose(self.emission, observations, self.alpha / n_labels, gaussian)

    def _read(self, X: Any) -> Observations:
        return Observations.read(X, wants_symbols(self.distribution_))

    def _scorer(self, observations: Observations) -> "_Emitted":
        encoded = self.distribution_.encode(observations)
        return _Emitted(self.distribution_, observations, encoded, len(self.classes_))


class _Emitted(NamedTuple):
    """A fitted family applied to some observations."""

    family: Emission
    observations: Observations
    encoded: Any
    n_labels: int

    def scores(self, low: int, high: int) -> Array:
        return self.family.scores(self.encoded[low:high], self.n_labels)

    def share_known(self) -> float:
        return self.family.share_known(self.observations)
