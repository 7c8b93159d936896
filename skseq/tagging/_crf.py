"""The linear-chain conditional random field."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from skseq._jit import Array
from skseq.corpus import check_number, check_option, describe
from skseq.learn import EarlyStopping, Result, Workers, progress_bar
from skseq.linear import ChainLoss, Edges, Examples, Layout, train
from skseq.tagging._base import DECODERS
from skseq.tagging._linear import LinearTagger
from skseq.tagging._training import class_costs, hold_out, read_training_set


class CRF(LinearTagger):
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
    order : {1, 2}, default=1
        How many earlier labels a transition sees. Order 2 adds a weight for each three labels in
        a row, and its time follows the number of triples that the constraints allow.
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
    edge_features : True or list of str, optional
        All features, or those under these keys, also get weights for (previous label, label), so
        that transitions depend on the input.
    class_weight : mapping from label to float, or "balanced", optional
        In training, a labelling that misses a token of a class counts that many times as much
        against the right one (softmax margin). Above 1 it trades precision for recall.
        ``"balanced"`` weighs inversely to frequency. Probabilities are then no longer calibrated.
    decoder : {"viterbi", "marginal"}, default="viterbi"
        Whether `predict` gives the best path, or the arg max of `predict_proba`, which may
        break the constraints.
    max_iter : int, default=1000
    tol : float, default=5e-4
        Stop when ten iterations together lower the loss by less than this share of it.
    early_stopping : bool, default=False
        Whether to hold sequences out, stop when their likelihood no longer rises, and keep the
        weights under which it was highest.
    validation_fraction : float, default=0.1
        The share of the labelled sequences to hold out.
    n_iter_no_change : int, default=10
        How many iterations to wait for a rise.
    warm_start : bool, default=False
        Whether `fit` starts from the current weights, matched by name. The optimum is the same.
    n_jobs : int, optional
        Threads; None is one, and -1 is one a core. Results do not depend on it.
    random_state : int or RandomState, optional
        Chooses the held-out sequences. Nothing else is random.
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
    validation_scores_ : ndarray of shape (n_iter_,), or None
        With `early_stopping`, the held-out log-likelihood after each iteration.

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
        order: int = 1,
        pairs: str = "seen",
        transitions: str = "all",
        min_count: int = 1,
        constraints: Any = "auto",
        fit_boundaries: bool = True,
        edge_features: Any = None,
        class_weight: Any = None,
        decoder: str = "viterbi",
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
        self.c1 = c1
        self.c2 = c2
        self.solver = solver
        self.order = order
        self.pairs = pairs
        self.transitions = transitions
        self.min_count = min_count
        self.constraints = constraints
        self.fit_boundaries = fit_boundaries
        self.edge_features = edge_features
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the weights. If this fails, the model stays as it was.

        Parameters
        ----------
        X : iterable of sequences, or Corpus
            A sequence is a list of tokens, or an array of shape (n_tokens, n_values). A token
            is a dict of features, a list of feature names or a vector.
        y : iterable of label lists, shaped like `X`
            All strings or all integers. None is an unknown label and a set means "one of these";
            the fit then maximises the likelihood of what is known.
        sample_weight : array-like of shape (n_sequences,), optional
            A weight of zero leaves the sequence out.

        Returns
        -------
        self
        """
        self._check_parameters()
        with Workers(self.n_jobs) as workers:
            examples, allowed, scheme = read_training_set(X, y, sample_weight, self.constraints)
            classes, held = examples.y.classes, None
            if self.early_stopping:
                examples, held = hold_out(examples, self.validation_fraction, self.random_state)
            layout, edges = self._choose_weights(examples, allowed)
            start = np.zeros(layout.size + edges.size)
            if self.warm_start and hasattr(self, "classes_"):
                start = self._current_vector(classes, layout, edges)
            stopper = self._stopper(held, layout, edges, workers) if held else None
            x, losses, converged = self._optimise(examples, layout, edges, start, stopper, workers)
        if not converged:
            advice = "max_iter" if len(losses) == self.max_iter else "c2"
            warnings.warn(
                f"CRF did not converge in {len(losses)} iterations; raise {advice} or tol",
                ConvergenceWarning,
                stacklevel=2,
            )
        self._set_model(classes, layout, edges, x)
        self.scheme_, self.n_iter_, self.converged_ = scheme, len(losses), converged
        self.loss_curve_ = np.array(losses)
        self.validation_scores_ = np.array(stopper.scores) if stopper else None
        return self

    def _check_parameters(self) -> None:
        for name in ("c1", "c2", "tol"):
            check_number(name, getattr(self, name), 0)
        for name in ("min_count", "max_iter", "n_iter_no_change"):
            check_number(name, getattr(self, name), 1, integer=True)
        check_number("order", self.order, 1, integer=True, at_most=2)
        check_number("validation_fraction", self.validation_fraction, 0, at_most=1)
        for name in ("fit_boundaries", "early_stopping", "warm_start"):
            check_option(name, getattr(self, name), (True, False))
        check_option("solver", self.solver, ("lbfgs",))
        check_option("pairs", self.pairs, ("seen", "all"))
        check_option("transitions", self.transitions, ("all", "seen"))
        check_option("decoder", self.decoder, DECODERS)
        keys = self.edge_features
        is_list = isinstance(keys, list | tuple | set) and all(isinstance(k, str) for k in keys)
        if not (is_list or isinstance(keys, bool | None)):
            raise TypeError(
                f"edge_features must be None, True or a list of keys, got {describe(keys)}"
            )
        try:
            check_random_state(self.random_state)
        except ValueError as error:
            raise ValueError(f"random_state: {error}") from None

    def _choose_weights(self, examples: Examples, allowed: Array) -> tuple[Layout, Edges]:
        weighted = allowed.copy()
        weighted[-1, -1] = False
        if not self.fit_boundaries:
            weighted[-1] = weighted[:, -1] = False
        edges = Edges(allowed, weighted, self.order, bool(self.edge_features))
        if self.transitions == "seen":
            edges.keep_seen(examples.y)
        keys = None if isinstance(self.edge_features, bool | None) else list(self.edge_features)
        corpus, y, _ = examples
        return Layout(corpus, y, edges, self.pairs == "all", self.min_count, keys), edges

    def _stopper(
        self, held: Examples, layout: Layout, edges: Edges, workers: Workers
    ) -> EarlyStopping:
        loss = ChainLoss(
            held, layout, edges, np.zeros(edges.n_labels), 0, 0, workers, np.float64, 1
        )
        return EarlyStopping(
            lambda x: -loss.evaluate(x, np.zeros(len(x)), False).loss, self.n_iter_no_change
        )

    def _optimise(
        self,
        examples: Examples,
        layout: Layout,
        edges: Edges,
        start: Array,
        stopper: EarlyStopping | None,
        workers: Workers,
    ) -> Result:
        # With weights of mean 1, tolerances and float32 serve for any scale of sample_weight.
        weights = examples.sample_weight
        unit = float(np.sum(weights / np.count_nonzero(weights)))
        examples = examples._replace(sample_weight=weights / unit)
        c1, c2 = (min(float(c) / unit, 1e300) for c in (self.c1, self.c2))
        costs = class_costs(self.class_weight, examples)
        loss = partial(ChainLoss, examples, layout, edges, costs, c1, c2, workers)
        with progress_bar("CRF", self.verbose) as show:

            def watch(value: float, x: Array) -> bool:
                show(value * unit)
                return stopper is not None and stopper.should_stop(x)

            x, losses, converged = train(
                loss,
                layout,
                start,
                max_iter=self.max_iter,
                tol=float(self.tol),
                workers=workers,
                watch=watch,
            )
        best = x if stopper is None or stopper.best is None else stopper.best
        return Result(best, [value * unit for value in losses], converged)
