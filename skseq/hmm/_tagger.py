"""The hidden Markov model as a tagger, whose states are the labels."""

from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skseq._calls import atomic
from skseq._jit import Array
from skseq._validation import check_number, check_option, check_seed, is_bag
from skseq.corpus import Corpus, Observations, Symbols
from skseq.emissions import (
    Emission,
    Gaussian,
    HasEmission,
    Words,
    is_categorical,
    make_family,
)
from skseq.hmm._labelled import Labelled, blocks_of
from skseq.hmm._tokens import Part, Tokens
from skseq.learn import EMRun, Shards, Workers, progress_bar, shards_of, warn_unconverged
from skseq.tagging import (
    DECODERS,
    BaseTagger,
    constrain_labels,
    constrain_shards,
    read_weighted_labels,
)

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
    warm_start : bool, default=False
        Whether EM goes on from the last fit, which needs the same classes, order and family.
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
        warm_start: bool = False,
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
        self.warm_start = warm_start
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

    @atomic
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
        read = partial(_read_part, is_categorical(self.emission), is_bag(X))
        shards = shards_of(read, X=X, y=y, sample_weight=sample_weight)
        if shards.is_here:
            labels, constraints = shards.total(lambda p: constrain_labels(p.y, self.constraints))
            shards, classes = shards.map(lambda part: part._replace(y=labels)), labels.classes
        else:
            shards, classes, constraints = constrain_shards(shards, self.constraints)
        allowed, scheme = constraints.allowed, constraints.scheme
        shards = shards.map(_weighed, self._unlabelled_factor(shards))
        tokens = Tokens(shards)
        is_complete = all(shards.gather(lambda part: part.y.is_complete))
        earlier = self._earlier_steps(classes, is_complete)
        if earlier is None:
            name, family = self._choose(tokens.kinds(), len(classes))
        else:
            name, family = self.emission_, self.distribution_.copy()
            family.fit_encoding(tokens.kinds())
        if family.has_initial_values and not family.is_iterative:
            raise ValueError("HMMTagger starts from counts, so its emission can hold no values")
        encoded, model = (
            shards.map(Part.encoded, family),
            Labelled(allowed, self.order, self.alpha, family),
        )
        model.count(encoded, tokens, check_seed(self.random_state), earlier)
        with Workers(self.n_jobs) as workers, progress_bar("HMMTagger", self.verbose) as show:
            climb = EMRun(model, encoded.map(blocks_of, self.order), tokens.size, workers)
            if is_latent := family.is_iterative or not is_complete:
                climb.run(self.max_iter, self.tol, show)
        if is_latent and not climb.converged:
            warn_unconverged(self, len(climb.losses), self.max_iter)
        self._steps, self._chain = model.steps, model.chain
        self.emission_, self.distribution_ = name, family
        self._settings = self._family_settings()
        self.classes_, self.scheme_, self.loss_curve_ = (
            classes,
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
        check_option("warm_start", self.warm_start, (True, False))

    def _earlier_steps(self, classes: Array, is_complete: bool) -> Array | None:
        """Give the transitions for EM to go on from, if there are any and it will run."""
        if not (self.warm_start and hasattr(self, "_steps")):
            return None
        if is_complete and not self.distribution_.is_iterative:
            return None
        self._check_same_family("warm_start")
        if classes.tolist() != self.classes_.tolist() or self._steps.ndim != self.order + 1:
            raise ValueError("warm_start needs the same classes and order")
        return self._steps

    def _unlabelled_factor(self, shards: Shards) -> float:
        if not isinstance(self.unlabelled_weight, str):
            return self.unlabelled_weight
        (known, unknown), n_texts = shards.total(_sizes)
        return UNLABELLED_SHARE * known / max(unknown, UNLABELLED_SHARE * known) if n_texts else 1.0

    def _choose(self, observations: Observations, n_labels: int) -> tuple[str, Emission]:
        gaussian = Gaussian(self.covariance_type)
        if _has_words(observations) and str(self.emission) == "auto":
            return "categorical", make_family(
                Words(self.alpha), observations, self.alpha, gaussian
            )[1]
        return make_family(self.emission, observations, self.alpha / n_labels, gaussian)

    def _read(self, X: Any) -> Observations:
        return Observations.read(X, is_categorical(self.distribution_))

    def _scorer(self, observations: Observations) -> "_Emitted":
        encoded = self.distribution_.encode(observations)
        return _Emitted(self.distribution_, observations, encoded, len(self.classes_))


def _read_part(tuples_are_symbols: bool, is_part: bool, X: Any, y: Any, sample_weight: Any) -> Part:
    observations = Observations.read(X, tuples_are_symbols)
    labels, weights = read_weighted_labels(y, observations.offsets, sample_weight, is_part)
    observations = observations if weights.all() else observations.only(weights > 0)
    return Part(observations, observations.offsets, weights, labels)


def _has_words(observations: Observations) -> bool:
    values = observations.values
    return isinstance(values, Symbols) and {*map(type, values.symbols)} == {str}


def _is_unlabelled(part: Part) -> Array:
    return np.diff(part.y.ends[part.offsets]) == 0


def _sizes(part: Part) -> tuple[Array, int]:
    """Weigh the tokens of labelled sequences and of the others, and give 1 if they are text."""
    sizes = np.bincount(_is_unlabelled(part), part.weights * np.diff(part.offsets), 2)
    return sizes, int(_has_words(part.X) or isinstance(part.X.values, Corpus))


def _weighed(part: Part, factor: float) -> Part:
    weights = part.weights * np.where(_is_unlabelled(part), factor, 1)
    if weights.all():
        return part._replace(weights=weights)
    observations = part.X.only(weights > 0)
    return Part(observations, observations.offsets, weights, part.y.only(weights > 0))


class _Emitted(NamedTuple):
    """A fitted family applied to some observations."""

    family: Emission
    observations: Observations
    encoded: Any
    n_labels: int

    def scores(self, low: int, high: int) -> Array:
        return self.family.scores(self.encoded[low:high], self.n_labels)

    def share_known(self) -> float:
        return self.family.known_fraction(self.observations)
