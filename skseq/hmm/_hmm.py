"""The hidden Markov model, learnt without labels."""

from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.random import RandomState
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from skseq._calls import atomic
from skseq._jit import Array
from skseq._validation import (
    check_names,
    check_number,
    check_option,
    check_sample_weight,
    check_seed,
    is_bag,
)
from skseq.corpus import Observations
from skseq.emissions import (
    Categorical,
    Emission,
    Gaussian,
    given_array,
    is_categorical,
    make_family,
)
from skseq.hmm._markov import Markov, Rules
from skseq.hmm._queries import BaseHMM
from skseq.hmm._starts import PLANS, Shape, start_emission
from skseq.hmm._tokens import Part, Tokens
from skseq.learn import (
    MAX_STARTS,
    EMRun,
    Shards,
    Workers,
    best_em_run,
    progress_bar,
    shards_of,
    warn_unconverged,
)

MAX_STATES, MAX_STATES_ON_STEPS = 5_000, 32


class HMM(BaseHMM):
    """Hidden Markov model, fitted by expectation-maximisation (Rabiner 1989).

    `X` is always a list of sequences. A sequence is a list of symbols, numbers, vectors or feature
    dicts, or an array or sparse matrix with a row for each token. None and NaN are missing.

    Parameters
    ----------
    n_components : int, default=2
        The number of states.
    emission : str or Emission, default="auto"
        ``"categorical"``, ``"gaussian"``, ``"mixture"`` (of two Gaussians), ``"poisson"``,
        ``"multinomial"``, ``"bernoulli"``, or a family from `skseq.emissions`, which may hold
        starting values. ``"auto"`` goes by type: strings, bools and integers are categorical,
        floats and rows are Gaussian, sparse rows are multinomial, and each key of a dict goes
        by its own values.
    em : {"soft", "hard"}, default="soft"
        Baum-Welch, or Viterbi training, which counts only each sequence's best path.
    n_init : int, default=6
        How many starts to try. They expect states to last from one token to hundreds. Each runs
        until it gains under 1e-4 a token, and the best then goes on to `tol`.
    covariance_type : {"spherical", "diag", "tied", "full"}, default="full"
    min_variance : float or "auto", default="auto"
        As in `skseq.emissions.Gaussian`, if `emission` is a name. ``"auto"`` is 1e-6, but full
        covariances from few rows are held wider: ``3 * (n_values - 1)`` over a state's mean number
        of rows, up to 0.5.
    alpha : float, default=0.01
        Added to every symbol's count, if `emission` is a name.
    transition_alpha : float, default=1e-6
        Added to the count of every allowed start, transition and end.
    emit_on : {"states", "transitions"}, default="states"
        With ``"transitions"``, a symbol depends on the states left and entered, and a token's state
        is the one entered. `start` then describes the state before the first symbol.
    allowed : "left-to-right" or array-like of shape (n_components, n_components), optional
        A mask of the transitions that may occur. From left to right, a path starts in state 0,
        and stays or moves on by one.
    start : array-like of shape (n_components,), optional
    transitions : array-like of shape (n_components, n_components), optional
        Probabilities to start from. Zeros stay zero.
    end : bool or array-like of shape (n_components,), default=False
        Whether sequences stop by a step into an end state, or the probabilities of that to start
        from. Each and its row of `transitions` sum to 1.
    fixed : collection of {"start", "transitions", "emission"}, default=()
        Which given parameters never change. The transitions include the end.
    decoder : {"viterbi", "marginal"}, default="viterbi"
    max_iter : int, default=1000
    tol : float, default=1e-6
        Stop when an iteration gains less log-likelihood than this for each token.
    warm_start : bool, default=False
        Whether `fit` goes on from the current parameters, with no restarts.
    n_jobs : int, optional
        Threads, which share the sequences. Results do not depend on it.
    random_state : int or RandomState, optional
    verbose : bool, default=False

    Attributes
    ----------
    start_ : ndarray of shape (n_components,)
    transitions_ : ndarray of shape (n_components, n_components)
    end_ : ndarray of shape (n_components,), or None
    emission_ : str
        The name of the family.
    distribution_ : Emission
        The fitted family. Its attributes, such as `means_`, `rates_`, or `symbols_` and
        `probabilities_`, can be read from the model too. On transitions, the step from i to j is
        its component ``i * n_components + j``.
    n_iter_ : int
    converged_ : bool
    loss_curve_ : ndarray of shape (n_iter_,)
        Minus the log-likelihood and the smoothing's log prior, as each iteration found them.

    Examples
    --------
    >>> hmm = HMM(2, random_state=0).fit([list("aaaaabbbbb" * 5)])
    >>> states = hmm.predict([list("aabb")])[0]
    >>> states[0] == states[1] != states[2] == states[3]
    True
    """

    def __init__(
        self,
        n_components: int = 2,
        emission: Any = "auto",
        em: str = "soft",
        n_init: int = 6,
        *,
        covariance_type: str = "full",
        min_variance: float | str = "auto",
        alpha: float = 0.01,
        transition_alpha: float = 1e-6,
        emit_on: str = "states",
        allowed: Any = None,
        start: Any = None,
        transitions: Any = None,
        end: Any = False,
        fixed: Any = (),
        decoder: str = "viterbi",
        max_iter: int = 1000,
        tol: float = 1e-6,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.emission = emission
        self.em = em
        self.n_init = n_init
        self.covariance_type = covariance_type
        self.min_variance = min_variance
        self.alpha = alpha
        self.transition_alpha = transition_alpha
        self.emit_on = emit_on
        self.allowed = allowed
        self.start = start
        self.transitions = transitions
        self.end = end
        self.fixed = fixed
        self.decoder = decoder
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def from_tables(
        cls,
        start: Any,
        transitions: Any,
        emissions: Any,
        end: Any = None,
        symbols: Any = None,
        **parameters: Any,
    ) -> Self:
        """Build a model that is ready to use, and whose `fit` starts from these values.

        Parameters
        ----------
        start : array-like of shape (n_states,)
        transitions : array-like of shape (n_states, n_states)
        emissions : array-like or Emission
            The symbols' probabilities, of shape (n_states, n_symbols), or on transitions
            (n_states, n_states, n_symbols). Or a family with given values, such as
            ``Poisson(rates=[2, 9])``. From one that is already fitted, only `warm_start` goes on.
        end : array-like of shape (n_states,), optional
            Each and its row of `transitions` sum to 1.
        symbols : sequence of length n_symbols, optional
            By default the integers from 0.
        **parameters
            Others of `HMM`.

        Returns
        -------
        HMM

        Examples
        --------
        >>> hmm = HMM.from_tables([0.6, 0.4], [[0.7, 0.3], [0.4, 0.6]], [[0.9, 0.1], [0.2, 0.8]])
        >>> float(np.exp(hmm.score_samples([[0, 1]])[0]).round(3))
        0.209
        """
        n = len(given_array("start", start, (None,)))
        if not isinstance(emissions, Emission):
            table = given_array("emissions", emissions, (n, None), (n, n, None))
            parameters.setdefault("emit_on", "transitions" if table.ndim == 3 else "states")
            emissions = Categorical(parameters.get("alpha", cls().alpha), table, symbols)
        elif symbols is not None:
            raise ValueError("symbols name the columns of a table; give a family its own")
        tables = {"start": start, "transitions": transitions, "end": False if end is None else end}
        hmm = cls(n, emissions, **tables, **parameters)
        is_given = (
            emissions.has_initial_values
        )  # else it was fitted elsewhere, and keeps what it learnt
        shape, family = hmm._check_parameters(), clone(emissions) if is_given else emissions.copy()
        if not (is_given or any(name.endswith("_") for name in vars(family))):
            raise ValueError(f"emissions must hold given or fitted values, but {family} has none")
        family.use_initial_values(hmm._n_emitters())
        hmm._keep(type(family).__name__.lower(), hmm._markov(shape.given, family, shape))
        return hmm

    @property
    def start_(self) -> Array:
        """P(first state)."""
        return self._steps()[-1, :-1]

    @property
    def transitions_(self) -> Array:
        """P(next state | state), from row to column."""
        return self._steps()[:-1, :-1]

    @property
    def end_(self) -> Array | None:
        """P(end | state), if there is an end state."""
        return self._steps()[:-1, -1] if self._steps()[:, -1].any() else None

    @atomic
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the parameters. If this fails, the model stays as it was.

        Parameters
        ----------
        X : iterable of sequences, or Corpus
        y : ignored
            To learn from labels, see `HMMTagger`.
        sample_weight : array-like of shape (n_sequences,), optional

        Returns
        -------
        self
        """
        self._check_parameters()
        blank = HMM(emission=self.emission)  # which is all that a worker needs
        shards = shards_of(
            partial(blank._read_part, is_part=is_bag(X)), X=X, sample_weight=sample_weight
        )
        tokens = Tokens(shards)
        self._learn(shards, tokens, *self._choose(tokens.kinds(), tokens.offsets[-1]))
        if not self.converged_:
            warn_unconverged(self, self.n_iter_, self.max_iter)
        return self

    def _read_part(self, X: Any, sample_weight: Any, is_part: bool) -> Part:
        observations = self._observe(X)
        weights = check_sample_weight(sample_weight, len(observations), is_part=is_part)
        observations = observations if weights.all() else observations.only(weights > 0)
        return Part(observations, observations.offsets, weights)

    def _observe(self, X: Any) -> Observations:
        is_table = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biu"
        if is_table and not (str(self.emission) == "auto" or is_categorical(self.emission)):
            X = X.astype(np.float64)  # which is refused, as it may well be one sequence
        return Observations.read(X, is_categorical(self.emission))

    def _choose(self, observations: Observations, n_tokens: float) -> tuple[str, Emission]:
        """Choose a family for tokens like these, of which a model will learn from so many."""
        if n_tokens == 0:
            raise ValueError("X has no tokens to train on")
        if self._resumes():
            self._check_same_family("warm_start")
            family = self.distribution_.copy()
            family.fit_encoding(observations)
            return self.emission_, family
        floor: Any = self.min_variance
        if str(floor) == "auto":
            is_full = isinstance(observations.values, np.ndarray) and self.covariance_type == "full"
            n_rows = n_tokens / self.n_components
            n_others = observations.values.shape[1] - 1 if is_full else 0
            floor = float(np.clip(3 * n_others / n_rows, 1e-6, 0.5))
        gaussian = Gaussian(self.covariance_type, floor)
        name, family = make_family(self.emission, observations, self.alpha, gaussian)
        if self.emit_on == "transitions" and not isinstance(family, Categorical):
            raise ValueError(f"emit_on='transitions' needs symbols, but the emissions are {name}")
        return name, family

    def _learn(self, shards: Shards, tokens: Tokens, name: str, family: Emission) -> None:
        """Run EM, with a family that knows the symbols or columns."""
        shape, random = self._check_parameters(), check_seed(self.random_state)
        encoded = shards.map(Part.encoded, family)
        runs = encoded.map(Part.runs, self._n_emitters())
        X, offsets = tokens.rows(family, encoded), tokens.offsets
        is_settled = family.has_initial_values and shape.given[:-1].any()
        n_starts = 1 if self._resumes() or is_settled or self.n_components == 1 else self.n_init
        with Workers(self.n_jobs) as workers, progress_bar("HMM", self.verbose) as show:
            models = self._starts(family, X, offsets, shape, n_starts, random)
            climbs = (EMRun(model, runs, tokens.size, workers) for model in models)
            best = best_em_run(climbs, n_starts, self.max_iter, self.tol, show)
        self._keep(name, best.model)
        self.loss_curve_ = np.array(best.losses)
        self.n_iter_, self.converged_ = len(best.losses), best.converged

    def _starts(
        self, family: Emission, X: Any, offsets: Array, shape: Shape, n: int, random: RandomState
    ) -> Iterator[Markov]:
        if self._resumes():
            yield self._markov(deepcopy(self._model.steps), family, shape)
            return
        mean_length = offsets[-1] / np.count_nonzero(np.diff(offsets))
        for i in range(n):
            plan, own = PLANS[i % len(PLANS)], family.copy()
            if shape.is_left_to_right and i == 0:
                plan = "stages", max(mean_length / self.n_components, 2)
            start_emission(own, X, offsets, self._n_emitters(), plan, random)
            yield self._markov(shape.first_steps(plan[1], mean_length, random), own, shape)

    def _markov(self, steps: Array, family: Emission, shape: Shape) -> Markov:
        fixed, free = check_names("fixed", self.fixed, _FIXABLE), shape.allowed & (steps > 0)
        free[-1] &= "start" not in fixed
        free[:-1] &= "transitions" not in fixed
        rules = Rules(free, self.transition_alpha, self.em == "hard", "emission" not in fixed)
        return Markov(steps, family, self.emit_on == "transitions", rules)

    def _keep(self, name: str, model: Markov) -> None:
        self._model, self.emission_, self.distribution_ = model, name, model.emission
        self._settings = self._family_settings()

    def _check_parameters(self) -> Shape:
        check_option("emit_on", self.emit_on, ("states", "transitions"))
        most = MAX_STATES if self.emit_on == "states" else MAX_STATES_ON_STEPS
        check_number("n_components", self.n_components, 1, integer=True, at_most=most)
        check_number("n_init", self.n_init, 1, integer=True, at_most=MAX_STARTS)
        check_number("max_iter", self.max_iter, 1, integer=True)
        for name in ("alpha", "transition_alpha", "tol"):
            check_number(name, getattr(self, name), 0)
        check_option("em", self.em, ("soft", "hard"))
        check_option("decoder", self.decoder, ("viterbi", "marginal"))
        check_option("warm_start", self.warm_start, (True, False))
        is_given = {
            "start": self.start is not None,
            "transitions": self.transitions is not None,
            "emission": isinstance(self.emission, Emission) and self.emission.has_initial_values,
        }
        for name in check_names("fixed", self.fixed, _FIXABLE):
            if not (is_given[name] or self._resumes()):
                raise ValueError(f"fixed names {name!r}, for which no values are given")
        shape = Shape.read(self.n_components, self.allowed, self.start, self.transitions, self.end)
        if self._resumes():
            old = self._model
            is_alike = (old.n_states, old.n_components) == (self.n_components, self._n_emitters())
            if (
                not is_alike
                or old.has_end != shape.allowed[:, -1].any()
                or old.steps[~shape.allowed].any()
            ):
                raise ValueError("warm_start needs the same n_components, emit_on, allowed and end")
        return shape

    def _resumes(self) -> bool:
        return bool(self.warm_start) and "_model" in vars(self)

    def _n_emitters(self) -> int:
        return int(self.n_components) ** (1 + (self.emit_on == "transitions"))

    def _steps(self) -> Array:
        check_is_fitted(self)
        return self._model.steps.copy()


_FIXABLE = ("start", "transitions", "emission")
