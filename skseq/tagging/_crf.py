"""The linear-chain conditional random field. Its objective is in `skseq/linear/_objective.py`."""

from collections.abc import Collection, Iterable
from typing import Any, Self

import numpy as np
from numpy.random import RandomState
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, sparray
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if

from skseq._calls import atomic
from skseq._jit import Array
from skseq._typing import (
    ClassWeightLike,
    ConstraintsLike,
    Label,
    LabelNamesLike,
    LabelsLike,
    RandomStateLike,
    SequencesLike,
)
from skseq._validation import check_number, check_option
from skseq.chain import Chain
from skseq.corpus import Labels, Names, PartialLabels, Schema, Vocabulary
from skseq.learn import OptimizeResult, Workers, progress_bar, warn_unconverged
from skseq.linear import (
    FitCallback,
    LinearModel,
    SparsityPattern,
    TrainingData,
    TransitionStructure,
    WarmStartState,
    WeightIndex,
    Weights,
    distributed_index,
    fit_lbfgs,
    fit_sgd,
    partial_fit_sgd,
    standardise_partitions,
)
from skseq.tagging._bags import distributed_transitions, read_bags
from skseq.tagging._class_weights import class_weights_from_counts
from skseq.tagging._constraints import MAX_LABELS, apply_constraints
from skseq.tagging._fitting import OnlineTagger, read_edge_keys
from skseq.tagging._short_input import predict_short


def _has_sgd(crf: "CRF") -> bool:
    if crf.solver != "sgd":
        raise AttributeError("partial_fit needs solver='sgd'")
    return True


class CRF(OnlineTagger):
    """Linear-chain conditional random field (Lafferty, McCallum and Pereira 2001).

    Training minimises CRFsuite's objective, so tuned `c1` and `c2` carry over (for real-valued
    features, with ``scale=None``)::

        sum(sample_weight * -log P(y | x)) + c1 * sum(abs(w)) + c2 * sum(w ** 2)

    Parameters
    ----------
    c1 : float, default=0.0
        L1 penalty. Above zero it drives most weights to exactly zero, and they are not stored.
    c2 : float, default=0.5
        L2 penalty.
    solver : {"lbfgs", "sgd"}, default="lbfgs"
        L-BFGS, which becomes OWL-QN when `c1` is above zero, or stochastic gradient on one
        thread. That sets its own rates, gets near the optimum sooner, and has `partial_fit`.
    order : {1, 2}, default=1
        How many earlier labels a transition sees. Order 2 adds a weight for each three labels in
        a row, and its time follows the number of triples that the constraints allow.
    scale : "auto" or None, default="auto"
        ``"auto"`` standardises real-valued features inside the fit and sets outliers aside, so
        that units and offsets do not matter and no bias feature is needed. Features of 0 and 1 stay
        as they are, and weights are shown for the raw values. None penalises those raw weights.
    pairs : {"seen", "all"}, default="seen"
        Whether a feature has weights only for the labels that it occurs with, or for all.
        Dense vectors always have weights for all.
    transitions : {"all", "seen"}, default="all"
        Whether every allowed transition has a weight, or only those in the training labels.
        The others score 0; they are not forbidden.
    min_count : int, default=1
        Leave out the features that are non-zero fewer times in the training data.
    constraints : str, None or list of pairs, default="auto"
        Which label may follow which, in training and prediction. ``"auto"`` takes the scheme of
        labels such as ``B-PER``, if at most 10% of the spans break it. The schemes are ``"bio"``,
        ``"iob1"``, ``"bioes"``, ``"bilou"``, ``"bmes"``, ``"bmeo"``, ``"ioe2"`` and ``"ioe1"``.
        Under one, broken spans are trained on in valid form. A list holds the allowed (label,
        next label) pairs.
    label_names : list of str or dict of int to str, optional
        What each integer tag stands for, such as ``["O", "B-PER", "I-PER"]``. Constraints,
        `predict_spans` and the span scorers read the names; `predict`, `known` and
        `class_weight` keep to the integers.
    fit_boundaries : bool, default=True
        Whether to learn weights for a sequence's first and last label.
    edge_features : True or list of str, optional
        All features, or those under these keys, also get weights for (previous label, label), so
        that transitions depend on the input. Keys that end in ``@edge`` always do.
    class_weight : mapping from label to float, or "balanced", optional
        What it is worth to label a token of each class rightly; ``"balanced"`` weighs inversely
        to frequency. `predict` then gives the allowed path with the greatest sum of weight times
        marginal probability, and `predict_proba` is weighted alike. Training is unchanged.
    decoder : {"viterbi", "marginal"}, default="viterbi"
        Whether `predict` gives the best path, or the allowed path with the most expected right
        tokens. With `class_weight` it is always the latter.
    max_iter : int, default=1000
        The most iterations, which for ``"sgd"`` are passes over the data.
    tol : float, default=5e-4
        Stop when ten iterations lower the loss by less than this share of it: together for
        ``"lbfgs"``, and each on average for ``"sgd"``.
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
        Chooses the held-out sequences, and the order of stochastic steps.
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
        The objective after each iteration. With ``"sgd"`` all but the last are summed while the
        weights move, and so are a little high.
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
        c2: float = 0.5,
        *,
        solver: str = "lbfgs",
        order: int = 1,
        scale: str | None = "auto",
        pairs: str = "seen",
        transitions: str = "all",
        min_count: int = 1,
        constraints: ConstraintsLike = "auto",
        label_names: LabelNamesLike = None,
        fit_boundaries: bool = True,
        edge_features: bool | Collection[str] | None = None,
        class_weight: ClassWeightLike = None,
        decoder: str = "viterbi",
        max_iter: int = 1000,
        tol: float = 5e-4,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.c1 = c1
        self.c2 = c2
        self.solver = solver
        self.order = order
        self.scale = scale
        self.pairs = pairs
        self.transitions = transitions
        self.min_count = min_count
        self.constraints = constraints
        self.label_names = label_names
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

    @classmethod
    def from_weights(
        cls,
        classes: Iterable[Label],
        feature_names: Iterable[str],
        coef: ArrayLike | sparray,
        transitions: ArrayLike,
        **parameters: Any,
    ) -> Self:
        """Build a model that is ready to use, without weights on its boundaries.

        Parameters
        ----------
        classes : list of labels
        feature_names : list of str
            Such as ``"word:fox"``.
        coef : array-like or sparse matrix of shape (n_classes, n_features)
        transitions : array-like of shape (n_classes, n_classes)
            From the row's label to the column's.
        **parameters
            Others of `CRF`. `constraints` may name a scheme or list pairs, and is None by default.

        Returns
        -------
        CRF
        """
        labels, names = Labels.encode([classes], "classes"), Names.from_strings(list(feature_names))
        matrix, table = csr_array(coef, dtype=np.float64), np.array(transitions, np.float64)
        n, vocabulary, order = len(labels.classes), Vocabulary(names), np.argsort(labels.codes)
        if not (0 < n == len(order) <= MAX_LABELS and len(vocabulary) == len(names)):
            raise ValueError(f"the features, and from 1 to {MAX_LABELS:,} classes, must all differ")
        if (matrix.shape, table.shape) != ((n, len(names)), (n, n)):
            raise ValueError(f"coef must have shape {n, len(names)}, and transitions {n, n}")
        if not (np.isfinite(matrix.data).all() and np.isfinite(table).all()):
            raise ValueError("the weights must be finite")
        matrix.check_format()
        rows = matrix[order].T.tocsr()
        rows.sum_duplicates()
        rows.eliminate_zeros()
        crf = cls(**{"fit_boundaries": False, "constraints": None, **parameters})
        crf._check_parameters()
        if crf.order != 1 or crf.edge_features:
            raise ValueError("from_weights builds a model of order 1, without edge features")
        if isinstance(crf.class_weight, str):
            raise ValueError("class_weight='balanced' needs training labels. Give a dict")
        if isinstance(crf.constraints, str) and crf.constraints == "auto":
            raise ValueError(
                "constraints='auto' needs training labels. Name the scheme, such as 'bio'"
            )
        no_labels = PartialLabels.encode([]).including(labels.classes)
        _, constraints = apply_constraints(crf.constraints, no_labels, None, crf.label_names)
        model = LinearModel(
            labels.classes,
            Weights(SparsityPattern(vocabulary, rows.indptr, rows.indices, {}), rows.data, n),
            TransitionStructure.all_allowed(constraints.allowed, start=False, stop=False),
            table[np.ix_(order, order)][constraints.allowed[:n, :n]],
        )
        crf._set_model(model, constraints)
        if crf.class_weight is not None:
            crf._class_weights = class_weights_from_counts(crf.class_weight, labels.classes, None)
        return crf

    @property
    def is_plain(self) -> bool:
        """Whether `from_weights` could build this fitted model from its attributes."""
        model = self._require_model()
        return bool(
            np.isfinite(self.transitions_).all()
            and not np.any([self.start_, self.stop_])
            and model.transitions.order == 1
            and not model.transitions.has_edge_features
            and not model.weights.vector_matrices
            and not model.changes_input
        )

    @available_if(_has_sgd)
    @atomic
    def partial_fit(
        self,
        X: SequencesLike,
        y: LabelsLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from more sequences in one pass. They may bring new features and labels.

        The objective is that of all the sequences given so far, with the penalty counted once.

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
        return self._partial_fit(X, y, classes, sample_weight)

    def _predict_short(self, X: SequencesLike) -> Array | None:
        if self._model is None or self.decoder != "viterbi" or self._class_weights is not None:
            return None
        # A subclass may read or score its input in its own way.
        is_plain = type(self)._scorer is CRF._scorer and type(self)._read is CRF._read
        if not (is_plain and type(self._chain) is Chain):
            return None
        return predict_short(X, self._model, self._chain, self._schema)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for name in ("c1", "c2"):
            check_number(name, getattr(self, name), 0)
        check_number("order", self.order, 1, integer=True, at_most=2)
        check_option("solver", self.solver, ("lbfgs", "sgd"))
        check_option("transitions", self.transitions, ("all", "seen"))
        check_option("fit_boundaries", self.fit_boundaries, (True, False))

    def _edge_keys(self) -> list[str] | None:
        return read_edge_keys(self.edge_features, self._schema)

    def _choose_transitions(
        self, y: PartialLabels, allowed: Array, earlier: WarmStartState | None
    ) -> TransitionStructure:
        transitions = TransitionStructure.all_allowed(
            allowed,
            start=self.fit_boundaries,
            stop=self.fit_boundaries,
            order=self.order,
            has_edge_features=bool(self.edge_features or self._edge_keys()),
        )
        if self.transitions == "all":
            return transitions
        had_weight = np.zeros(transitions.size, bool)
        if earlier:
            had_weight = earlier.find_structure_weights(y.classes, transitions) >= 0
        return transitions.only_seen(y.certain(), also=had_weight)

    def _train(
        self,
        data: TrainingData,
        index: WeightIndex,
        earlier: WarmStartState | None,
        callback: FitCallback,
        random: RandomState,
        workers: Workers,
    ) -> tuple[OptimizeResult, WarmStartState | None]:
        options: dict[str, Any] = {"max_iter": self.max_iter, "tol": self.tol, "callback": callback}
        if self.solver == "sgd":
            return fit_sgd(
                data, index, self.c1, self.c2, earlier, workers=workers, random=random, **options
            )
        return fit_lbfgs(data, index, self.c1, self.c2, earlier, workers=workers, **options), None

    def _train_one_pass(
        self,
        data: TrainingData,
        index: WeightIndex,
        earlier: WarmStartState | None,
        random: RandomState,
        workers: Workers,
    ) -> tuple[OptimizeResult, WarmStartState]:
        return partial_fit_sgd(
            data, index, self.c1, self.c2, earlier, workers=workers, random=random
        )

    def _fit_on_bags(
        self, X: object, y: object, sample_weight: object, earlier: WarmStartState | None
    ) -> Self:
        if self.solver != "lbfgs" or self.early_stopping:
            return super()._fit_on_bags(X, y, sample_weight, earlier)
        with Workers(self.n_jobs) as workers, progress_bar("CRF", self.verbose) as show:
            data, constraints, self._class_weights = read_bags(
                X, y, sample_weight, self.constraints, self.class_weight, self.label_names
            )
            self._schema = sum(data.shards.gather(lambda part: Schema.of(part.corpus)), Schema())
            standardiser = None
            if self.scale is not None:
                data, standardiser = standardise_partitions(data)
            unfitted = clone(self)  # which, with its schema, is all that the workers need
            unfitted._schema = self._schema
            transitions = distributed_transitions(
                data, lambda part: unfitted._choose_transitions(part.y, constraints.allowed, None)
            )
            index = distributed_index(
                data,
                transitions,
                all_pairs=self.pairs == "all",
                min_count=self.min_count,
                edge_keys=self._edge_keys(),
                standardiser=standardiser,
            )
            result = fit_lbfgs(
                data,
                index,
                self.c1,
                self.c2,
                earlier,
                max_iter=self.max_iter,
                tol=self.tol,
                callback=show,
                workers=workers,
            )
        if not result.converged:
            warn_unconverged(self, len(result.losses), self.max_iter)
        self._set_result(index, constraints, result)
        return self
