"""The structured perceptron."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.random import RandomState
from sklearn.utils.validation import check_is_fitted

from skseq._calls import atomic
from skseq._jit import Array
from skseq.corpus import Candidates, check_option
from skseq.learn import cut_blocks, fit_temperature
from skseq.linear import (
    ChainLoss,
    Edges,
    Ledger,
    Schedule,
    Task,
    Trained,
    likelihood_of,
    train_perceptron,
)
from skseq.tagging._fitting import TrainedTagger, weighted_steps
from skseq.tagging._training import hold_out, labelled_sequences

# With fewer labelled sequences, none can be spared for the temperature.
MIN_TO_CALIBRATE = 10


class StructuredPerceptron(TrainedTagger):
    """Averaged perceptron for sequences (Collins 2002).

    After each sequence that it tags wrongly, it adds the features of the right labels to the
    weights, and subtracts those of its own. Its probabilities are those of a CRF whose weights are
    divided by a temperature, and `coef_` and the like show them so.

    Parameters
    ----------
    average : bool, default=True
        Whether the model is the mean of the weights over all steps, or their last value.
    calibrate : bool, default=True
        Whether to fit the temperature, which nearly doubles the time: another perceptron is
        trained without a share of the sequences, and scores them. The labels do not change.
    pairs, min_count, constraints, fit_boundaries, decoder
        As in `CRF`.
    class_weight : mapping from label to float, or "balanced", optional
        A token of a class must be tagged right by a margin that grows with the log of its weight.
        Above 1 it trades precision for recall.
    max_iter : int, default=1000
        The most passes over the data.
    tol : float, default=1e-3
        Stop when ten passes together lower the share of wrong tokens by no more than this.
    early_stopping : bool, default=False
        Whether to hold sequences out, stop when their accuracy no longer rises, and keep the
        weights under which it was highest.
    validation_fraction : float, default=0.1
        The share of the labelled sequences to hold out, for that or for the temperature.
    n_iter_no_change : int, default=10
        How many passes to wait for a rise.
    warm_start : bool, default=False
        Whether `fit` goes on from the current weights and their mean, matched by name. A
        temperature that was fitted before is kept.
    n_jobs : int, optional
        Threads for prediction. Training has one.
    random_state : int, RandomState or None, default=0
        Chooses the order of the sequences, and those to hold out.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    classes_, scheme_, n_iter_, converged_
        As in `CRF`.
    loss_curve_ : ndarray of shape (n_iter_,)
        The share of the tokens that each pass tagged wrongly.
    validation_scores_ : ndarray of shape (n_iter_,), or None
        With `early_stopping`, the held-out accuracy after each pass.

    Examples
    --------
    >>> X = [[{"word": "red"}, {"word": "fox"}], [{"word": "fox"}]]
    >>> tagger = StructuredPerceptron().fit(X, [["ADJ", "NOUN"], ["NOUN"]])
    >>> tagger.partial_fit([[{"word": "ran"}]], [["VERB"]]).classes_.tolist()
    ['ADJ', 'NOUN', 'VERB']
    """

    def __init__(
        self,
        average: bool = True,
        calibrate: bool = True,
        *,
        pairs: str = "seen",
        min_count: int = 1,
        constraints: Any = "auto",
        fit_boundaries: bool = True,
        class_weight: Any = None,
        decoder: str = "viterbi",
        max_iter: int = 1000,
        tol: float = 1e-3,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.average = average
        self.calibrate = calibrate
        self.pairs = pairs
        self.min_count = min_count
        self.constraints = constraints
        self.fit_boundaries = fit_boundaries
        self.class_weight = class_weight
        self.decoder = decoder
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
    def temperature_(self) -> float:
        """What the weights were divided by: 1 unless `fit` calibrated, on ten sequences or more."""
        check_is_fitted(self)
        return self._divisor

    @atomic
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more sequences in one pass. They may bring new features and labels.

        The temperature stays as it was.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.
        classes : list of labels, optional
            Labels to know already, before they occur.

        Returns
        -------
        self
        """
        return self._extend(X, y, classes, sample_weight)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for name in ("average", "calibrate", "fit_boundaries"):
            check_option(name, getattr(self, name), (True, False))

    def _choose_edges(self, y: Candidates, allowed: Array, earlier: Ledger | None) -> Edges:
        return Edges(allowed, weighted_steps(allowed, self.fit_boundaries, self.fit_boundaries))

    def _train(
        self, task: Task, ledger: Ledger | None, schedule: Schedule | None, random: RandomState
    ) -> Trained:
        return train_perceptron(task, ledger, schedule, random, self.average)

    def _validator(self, held: Task) -> Callable[[Array], float]:
        corpus, y, sample_weight = held.examples

        def accuracy(weights: Array) -> float:
            matched = held.layout.weights(weights).match(corpus)
            chain, path = held.edges.chain(weights[held.layout.size :]), []
            for first, last in cut_blocks(corpus.offsets, chain.n_labels):
                offsets = corpus.offsets[first : last + 1]
                scores = matched.scores(offsets[0], offsets[-1])
                path.append(chain.viterbi(scores, offsets - offsets[0]))
            return y.accuracy(np.concatenate(path), sample_weight)

        return accuracy

    def _temperature(
        self, task: Task, held: Task | None, weights: Array, random: RandomState
    ) -> float:
        if not self.calibrate:
            return 1.0
        if self.warm_start and getattr(self, "_divisor", 1) != 1:
            return self._divisor  # any sequence that could be held out may have been trained on
        if held is None:
            if len(labelled_sequences(task.examples)) < MIN_TO_CALIBRATE:
                return 1.0
            # The pairs are chosen afresh, for those seen only in held-out sequences would tell.
            examples, rest = hold_out(task.examples, self.validation_fraction, random)
            layout = self._layout(examples, task.edges)
            task = task._replace(examples=examples, layout=layout)
            schedule = Schedule(self.max_iter, self.tol, lambda *_: False)
            weights = self._train(task, None, schedule, random).weights
            held = task._replace(examples=rest)
        corpus, _, sample_weight = examples = held.examples
        examples = examples._replace(sample_weight=sample_weight / examples.mean_weight())
        likelihood = likelihood_of(ChainLoss, held._replace(examples=examples))
        scores = held.layout.weights(weights).match(corpus).scores(0, min(corpus.n_tokens, 5000))
        scores = scores[:, : held.edges.n_labels]
        return fit_temperature(lambda coolness: -likelihood(coolness * weights), scores)
