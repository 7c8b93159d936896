"""The outline of a linear tagger's `fit` and `partial_fit`."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.random import RandomState

from skseq._calls import atomic
from skseq._jit import Array
from skseq.corpus import Candidates, check_number, check_option, check_seed, describe
from skseq.learn import EarlyStopping, Workers, cooled, is_bag, progress_bar, warn_unconverged
from skseq.linear import Edges, Examples, Layout, Ledger, Schedule, Task, Trained, Weights
from skseq.tagging._bags import task_on_bags
from skseq.tagging._linear import LinearTagger
from skseq.tagging._training import (
    Past,
    TrainingSet,
    class_costs,
    class_counts,
    declared_classes,
    hold_out,
    read_training_set,
)


class TrainedTagger(LinearTagger):
    """Base class of linear taggers. A subclass has the parameters below, and a way to learn."""

    pairs: str
    min_count: int
    constraints: Any
    class_weight: Any
    max_iter: int
    tol: float
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    warm_start: bool
    random_state: Any
    verbose: bool

    _ledger: Ledger | None
    _tally: Array | None
    _divisor: float

    @abstractmethod
    def _choose_edges(self, y: Candidates, allowed: Array, earlier: Ledger | None) -> Edges:
        """Say which steps between labels have weights. Those of `earlier` keep theirs."""

    @abstractmethod
    def _train(
        self, task: Task, ledger: Ledger | None, schedule: Schedule | None, random: RandomState
    ) -> Trained:
        """Learn, going on from the ledger if any. No schedule means one pass over a stream."""

    @abstractmethod
    def _validator(self, held: Task) -> Callable[[Array], float]:
        """Give a function that scores weights on held-out examples; higher is better."""

    def _edge_keys(self) -> list[str] | None:
        """Name the keys of edge features, unless there are none or all."""
        return None

    def _temperature(
        self, task: Task, held: Task | None, weights: Array, random: RandomState
    ) -> float:
        """Give what to divide the weights of a fit by, to make them log-odds."""
        return 1.0

    @atomic
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the weights. If this fails, the model stays as it was.

        Parameters
        ----------
        X : iterable of sequences, or Corpus
            A sequence is a list of tokens, or an array of shape (n_tokens, n_values). A token
            is a dict of features, a list of feature names or a vector.
        y : iterable of label lists, shaped like `X`
            All strings or all integers. None is an unknown label and a set means "one of these";
            the fit then learns from what is known.
        sample_weight : array-like of shape (n_sequences,), optional
            A weight of zero leaves the sequence out.

        Returns
        -------
        self
        """
        self._check_parameters()
        random, ledger = check_seed(self.random_state), self._resume() if self.warm_start else None
        with Workers(self.n_jobs) as workers:
            data, task, held = self._tasks(X, y, sample_weight, random, workers)
            stopper = held and EarlyStopping(self._validator(held), self.n_iter_no_change)
            with progress_bar(type(self).__name__, self.verbose) as show:

                def watch(loss: float, weights: Callable[[], Array]) -> bool:
                    show(loss)
                    return stopper is not None and stopper.should_stop(weights())

                trained = self._train(
                    task, ledger, Schedule(self.max_iter, self.tol, watch), random
                )
            if stopper and stopper.best is not None:
                trained = trained._replace(weights=stopper.best)
            temperature = self._temperature(task, held, trained.weights, random)
        if not trained.converged:
            warn_unconverged(self, len(trained.losses), self.max_iter)
        self._keep(data, task, trained, temperature)
        self.validation_scores_ = np.array(stopper.scores) if stopper else None
        return self

    def _tasks(
        self, X: Any, y: Any, sample_weight: Any, random: RandomState, workers: Workers
    ) -> tuple[TrainingSet, Task, Task | None]:
        """Read the data, and give the task to learn and any that is held out."""
        if is_bag(X) or is_bag(y):
            if not self._takes_bags():
                raise ValueError(
                    "of the linear taggers, only a CRF with solver='lbfgs' and "
                    "early_stopping=False fits on Dask bags"
                )
            return *task_on_bags(self, X, y, sample_weight), None
        data = read_training_set(X, y, sample_weight, self.constraints)
        if not self.early_stopping:
            return data, self._task(data.examples, data.allowed, workers), None
        examples, rest = hold_out(data.examples, self.validation_fraction, random)
        task = self._task(examples, data.allowed, workers)
        return data, task, task._replace(examples=rest)

    def _takes_bags(self) -> bool:
        return False

    def _extend(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        """Do the work of `partial_fit`."""
        self._check_parameters()
        if self.early_stopping:
            raise ValueError("partial_fit holds nothing out, so it needs early_stopping=False")
        declared = declared_classes(classes)
        ledger, past = self._resume(), Past(declared.classes, None)
        if ledger:
            past = Past(declared.including(self.classes_).classes, self._tally)
        with Workers(self.n_jobs) as workers:
            data = read_training_set(X, y, sample_weight, self.constraints, past)
            task = self._task(data.examples, data.allowed, workers, ledger, is_stream=True)
            trained = self._train(task, ledger, None, check_seed(self.random_state))
        if ledger:
            trained = trained._replace(losses=[*getattr(self, "loss_curve_", ()), *trained.losses])
        self._keep(data, task, trained, self._divisor if ledger else 1.0)
        self.validation_scores_ = None
        return self

    def _check_parameters(self) -> None:
        check_number("tol", self.tol, 0)
        for name in ("min_count", "max_iter", "n_iter_no_change"):
            check_number(name, getattr(self, name), 1, integer=True)
        check_number("validation_fraction", self.validation_fraction, 0, at_most=1)
        for name in ("early_stopping", "warm_start"):
            check_option(name, getattr(self, name), (True, False))
        check_option("pairs", self.pairs, ("seen", "all"))
        check_option("decoder", self.decoder, self._decoders)
        self._edge_keys()

    def _task(
        self,
        examples: Examples,
        allowed: Array,
        workers: Workers,
        earlier: Ledger | None = None,
        is_stream: bool = False,
    ) -> Task:
        costs = class_costs(
            self.class_weight, examples.y.classes, lambda: class_counts(*examples[1:]), is_stream
        )
        edges = self._choose_edges(examples.y, allowed, earlier)
        return Task(
            examples, self._layout(examples, edges, earlier, is_stream), edges, costs, workers
        )

    def _layout(
        self,
        examples: Examples,
        edges: Edges,
        earlier: Ledger | None = None,
        is_stream: bool = False,
    ) -> Layout:
        options = (self.pairs == "all", self.min_count, self._edge_keys())
        return Layout(examples.corpus, examples.y, edges, *options, earlier, is_stream)

    def _resume(self) -> Ledger | None:
        """Give what the last fit left, if there was one."""
        if not hasattr(self, "_weights"):
            return None
        row = np.append(self._weights.values, self._edge_weights)
        return self._ledger or Ledger(self.classes_, self._weights.pattern, self._edges, row[None])

    def _keep(self, data: TrainingSet, task: Task, trained: Trained, temperature: float) -> None:
        """Replace the model, all at once."""
        values = cooled(trained.weights, temperature)
        weights, edge_weights = task.layout.weights(values), values[task.layout.size :].copy()
        self._adopt(data.examples.y.classes, weights, task.edges, edge_weights)
        self._ledger, self._divisor = trained.ledger, temperature
        self.scheme_, self._tally = data.scheme, data.tally
        self.loss_curve_: Array = np.array(trained.losses)
        self.n_iter_, self.converged_ = len(trained.losses), trained.converged

    def _adopt(self, classes: Array, weights: Weights, edges: Edges, edge_weights: Array) -> None:
        """Take weights, with no notes of how they were learnt."""
        self._set_inference(edges, edge_weights)
        self._weights, self._edges, self._edge_weights = weights, edges, edge_weights
        self._ledger, self._tally, self._divisor = None, None, 1.0
        self.classes_, self.scheme_ = classes, None

    def _set_inference(self, edges: Edges, edge_weights: Array) -> None:
        self._chain = edges.chain(edge_weights)


def weighted_steps(allowed: Array, start: bool, stop: bool) -> Array:
    """Give weights to all allowed steps between labels, and if asked to first and last labels."""
    weighted = allowed.copy()
    weighted[-1] &= bool(start)
    weighted[:, -1] &= bool(stop)
    weighted[-1, -1] = False
    return weighted


def edge_keys_of(edge_features: Any) -> list[str] | None:
    """Check that parameter, and give its keys if it is a list."""
    if isinstance(edge_features, bool | None):
        return None
    is_list = isinstance(edge_features, list | tuple | set)
    if not (is_list and all(isinstance(key, str) for key in edge_features)):
        raise TypeError(
            f"edge_features must be None, True or a list of keys, got {describe(edge_features)}"
        )
    return list(edge_features)
