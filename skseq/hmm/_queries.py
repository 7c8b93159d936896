"""What a fitted HMM can tell about sequences."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skseq._jit import Array
from skseq._validation import (
    check_option,
    check_result,
    check_same_lengths,
    check_sample_weight,
    check_seed,
)
from skseq.chain import CheckpointedChain
from skseq.corpus import Observations, PartialLabels, split
from skseq.emissions import HasEmission, is_categorical
from skseq.hmm._markov import Markov, Run, cut_runs
from skseq.learn import Workers, over_bags


class BaseHMM(HasEmission, BaseEstimator):
    """The methods of an HMM that need only its parameters."""

    decoder: str
    n_jobs: int | None
    random_state: Any
    _model: Markov

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.dict = tags.input_tags.allow_nan = True
        return tags

    @over_bags
    def predict(self, X: Any) -> Array:
        """Give every token a state.

        Parameters
        ----------
        X : iterable of sequences, or Corpus

        Returns
        -------
        ndarray of shape (n_sequences,), dtype object
            A list of states for each sequence: the best path, or with ``decoder="marginal"`` each
            token's most probable state.
        """
        check_option("decoder", self.decoder, ("viterbi", "marginal"))
        if self.decoder == "marginal":
            path, offsets = self._each_run(X, lambda *run: self._marginals(*run).argmax(axis=1))
        else:
            path, offsets = self._each_run(
                X, lambda found, _: found.viterbi() % self._model.n_states
            )
        return split(path.tolist(), offsets)

    @over_bags
    def predict_proba(self, X: Any) -> Array:
        """Give each state's probability at every token, given the whole sequence.

        Parameters
        ----------
        X : iterable of sequences, or Corpus

        Returns
        -------
        ndarray of shape (n_sequences,), dtype object
            An array of shape (n_tokens, n_components) for each sequence.
        """
        return split(*self._each_run(X, self._marginals))

    @over_bags
    def filter(self, X: Any) -> Array:
        """Give each state's probability at every token, given only the tokens up to it.

        Parameters
        ----------
        X : iterable of sequences, or Corpus
            They are taken to go on, so an end state is not counted.

        Returns
        -------
        ndarray of shape (n_sequences,), dtype object
            An array of shape (n_tokens, n_components) for each sequence.
        """
        return split(*self._each_run(X, lambda found, _: self._model.by_state(found.filter())))

    @over_bags
    def forecast(self, X: Any, n_steps: int = 1, states: bool = False) -> Array:
        """Give what to expect after each sequence, if it goes on that long.

        Parameters
        ----------
        X : iterable of sequences, or Corpus
        n_steps : int, default=1
        states : bool, default=False
            Whether to give the states' probabilities, rather than the observation.

        Returns
        -------
        ndarray of shape (n_sequences,), dtype object
            An array of `n_steps` rows for each sequence. For symbols a row holds the probabilities
            of `symbols_`, and for numbers their expected values.
        """

        def next_step(found: CheckpointedChain, run: Run) -> Array:
            table, filled = self._model.table, np.diff(run.offsets) > 0
            ahead = np.tile(table[-1, :-1], (len(filled), 1))
            ahead[filled] = found.filter()[run.offsets[1:][filled] - 1] @ table[:-1, :-1]
            return ahead

        ahead, model = self._each_run(X, next_step)[0], self._model
        shown = model.by_state(np.eye(model.n_components)) if states else model.emission.mean()
        check_result("n_steps", n_steps, len(ahead) * shown.shape[1])
        rows = np.empty((len(ahead), n_steps, shown.shape[1]))
        for step in range(n_steps):
            if not (totals := ahead.sum(axis=1, keepdims=True)).all():
                raise ValueError(f"X, sequence {totals.argmin()}: it must end within {step} steps")
            ahead /= totals
            rows[:, step], ahead = ahead @ shown, ahead @ model.table[:-1, :-1]
        return np.fromiter(rows, object, len(rows))

    def sample(
        self, n_tokens: int = 100, n_sequences: int = 1, random_state: Any = None
    ) -> tuple[list[Any], list[list[int]]]:
        """Draw sequences from the model, unless it emits dicts or word counts.

        Parameters
        ----------
        n_tokens : int, default=100
            The length of each. With an end state, the length at which it is cut short.
        n_sequences : int, default=1
        random_state : int or RandomState, optional
            By default the model's own.

        Returns
        -------
        X : list of sequences
            Each a list of symbols, or an array of shape (n_tokens, n_values).
        states : list of lists of int
        """
        check_is_fitted(self)
        check_result("n_tokens", n_tokens, 1)
        check_result("n_sequences", n_sequences, n_tokens)
        random, model = (
            check_seed(self.random_state if random_state is None else random_state),
            self._model,
        )
        paths = [model.walk(random.random_sample(n_tokens)) for _ in range(n_sequences)]
        path, offsets = np.concatenate(paths), np.cumsum([0, *map(len, paths)])
        X, states = model.emission.sample(path, random), (path % model.n_states).tolist()
        return list(split(X, offsets)), list(split(states, offsets))

    @over_bags
    def score_samples(self, X: Any) -> Array:
        """Give each sequence's log-likelihood.

        Parameters
        ----------
        X : iterable of sequences, or Corpus

        Returns
        -------
        ndarray of shape (n_sequences,)
            -inf for an impossible sequence, and 0 for an empty one.
        """
        return self._each_run(X, lambda found, _: found.log_z())[0]

    def log_joint(self, X: Any, states: Any) -> Array:
        """Give log P(tokens, states) for each sequence.

        Parameters
        ----------
        X : iterable of sequences, or Corpus
        states : iterable of lists of int, shaped like `X`
            None and sets of states are summed out.

        Returns
        -------
        ndarray of shape (n_sequences,)
        """
        observations, model = self._read(X), self._model
        known = PartialLabels.encode(states, "states").in_classes(np.arange(model.n_states))
        check_same_lengths(observations.offsets, known.offsets, "X", "states")

        def of_run(_: CheckpointedChain, run: Run) -> Array:
            lows = observations.offsets[run.first] + np.cumsum(
                [0, *(s.shape[0] for s in run.segments)]
            )

            def score(i: int) -> Array:
                bars = known.restrict(np.zeros((lows[i + 1] - lows[i], model.n_states)), lows[i])
                return model.emission.scores(run.segments[i], model.n_components) + np.tile(
                    bars, model.n_components // model.n_states
                )

            return CheckpointedChain(model.chain, score, len(run.segments), run.offsets).log_z()

        return self._each_run(observations, of_run)[0]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Give the mean log-likelihood of a token.

        Parameters
        ----------
        X : iterable of sequences, or Corpus
        y : ignored
        sample_weight : array-like of shape (n_sequences,), optional

        Returns
        -------
        float
        """
        observations = self._read(X)
        weights = check_sample_weight(sample_weight, len(observations))
        if not (size := (weights * np.diff(observations.offsets)).sum()):
            raise ValueError("X has no tokens to score")
        return float(
            (self.score_samples(observations)[weights > 0] * weights[weights > 0]).sum() / size
        )

    def aic(self, X: Any) -> float:
        """Give Akaike's criterion, ``2 * n_parameters - 2 * log-likelihood``; lower is better."""
        return float(-2 * self.score_samples(X).sum() + 2 * self._model.n_parameters())

    def bic(self, X: Any) -> float:
        """Give Schwarz's criterion, which has log(n_tokens) in place of the first 2 of `aic`."""
        observations = self._read(X)
        n_tokens = observations.n_tokens
        return float(
            -2 * self.score(observations) * n_tokens + np.log(n_tokens) * self._model.n_parameters()
        )

    def _read(self, X: Any) -> Observations:
        check_is_fitted(self)
        return Observations.read(X, is_categorical(self.distribution_))

    def _each_run(
        self, X: Any, question: Callable[[CheckpointedChain, Run], Array]
    ) -> tuple[Array, Array]:
        """Join the answers for all runs, and give the sequences' offsets."""
        observations, model = self._read(X), self._model
        offsets, encoded = observations.offsets, model.emission.encode(observations)
        runs = cut_runs(encoded, offsets, np.ones(len(observations)), model.n_components)
        with Workers(self.n_jobs) as workers:
            answers = workers.map(
                lambda run: model.ask(run, lambda found: question(found, run)), runs
            )
            return np.concatenate(list(answers)), offsets

    def _marginals(self, found: CheckpointedChain, run: Run) -> Array:
        parts: list[Array] = []
        found.smooth(
            run.weights, lambda _, marginals: parts.append(self._model.by_state(marginals))
        )
        return np.concatenate(parts[::-1])
