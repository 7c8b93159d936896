"""A tagger as a classifier of a table's rows."""

from copy import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from skseq._calls import atomic
from skseq._jit import Array
from skseq._state import State, StateReader
from skseq._typing import TableLike
from skseq._validation import check_option
from skseq.corpus import IGNORE_INDEX, TRUE, Corpus, Names, assemble, mark, merge_tokens, split
from skseq.tables import (
    RowFormat,
    SequenceFormat,
    Table,
    input_state,
    read_classes,
    record_input,
    restore_input,
)
from skseq.tagging._queries import DECODERS, ChainEstimator

# A training table is refused if it has more rows than this, and nearly as many sequences.
_MAX_UNCHECKED_ROWS, _MAX_SEQUENCES_PER_ROW = 100, 0.9


class RowClassifier(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Classify the rows of a table, where rows in order form sequences.

    It is an ordinary scikit-learn classifier, with flat `y` and flat output in the rows' own
    order. Split its data by sequence, as with `sklearn.model_selection.GroupKFold`, since a row
    is predicted with the help of its neighbours.

    The tagger sees a ``bias``, the numeric columns as the vector ``x``, and each column of
    strings or categories as a feature. A missing category is absent; a missing number is an error.

    Parameters
    ----------
    tagger : tagger
        Such as `CRF`. It is cloned.
    sequence : str or int
        The name or position of the column that says which sequence a row belongs to. Sequences
        may be interleaved. This column is never a feature.
    decoder : {"marginal", "viterbi", "greedy"}, default="marginal"
        As in the tagger, whose own `decoder` it replaces. Where there are no constraints,
        ``"marginal"`` is the arg max of `predict_proba`. Only a `MEMM` can be greedy.

    Attributes
    ----------
    tagger_ : tagger
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the columns have names.

    Examples
    --------
    >>> from skseq import CRF
    >>> X = [["a", 0.1], ["b", 0.9], ["a", 0.8], ["b", 0.2]]
    >>> model = RowClassifier(CRF(), sequence=0).fit(X, ["off", "on", "on", "off"])
    >>> model.predict(X).tolist()
    ['off', 'on', 'on', 'off']
    """

    _row_format: RowFormat

    def __init__(
        self, tagger: BaseEstimator, sequence: str | int, *, decoder: str = "marginal"
    ) -> None:
        self.tagger = tagger
        self.sequence = sequence
        self.decoder = decoder

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        return tags

    @atomic
    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit a copy of the tagger.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
            Equal for all rows of a sequence.

        Returns
        -------
        self
        """
        self._check_decoder()
        table = Table(X)
        sequence_format = SequenceFormat.infer(table, self.sequence)
        corpus, order = sequence_format.read(table)
        classes, codes = read_classes(y, len(order))
        self._check_has_transitions(corpus)
        if IGNORE_INDEX in classes.tolist():
            raise ValueError(
                f"y has the class {IGNORE_INDEX}, which a tagger reads as an unknown label. "
                "Give that class another value, or make the labels strings"
            )
        labels = split(_as_labels(classes)[codes[order]].tolist(), corpus.offsets)
        options = {}
        if sample_weight is not None:
            options["sample_weight"] = _sequence_weights(sample_weight, order, corpus.offsets)
        tagger = clone(self.tagger).fit(_with_bias(corpus), labels, **options)
        if table.is_sparse:  # an absent entry is a zero, not a missing value
            tagger._schema = None

        if classes.dtype.kind in "OU":  # repairing an invalid span can add a label
            classes = np.union1d(classes, np.array(tagger.classes_.tolist()))
        record_input(self, table, RowFormat(False, sequence_format.categories))
        self._set_model(tagger, classes, sequence_format)
        return self

    def predict_proba(self, X: TableLike) -> Array:
        """Give each class's probability at every row, given the row's whole sequence.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        corpus, order = self._read(X)
        proba = np.zeros((len(order), len(self.classes_)))
        proba[np.ix_(order, self._class_of_label)] = np.concatenate(
            self.tagger_.predict_proba(corpus)
        )
        return proba

    def predict(self, X: TableLike) -> Array:
        """Give each row's class.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        corpus, order = self._read(X)
        paths = _with_decoder(self.tagger_, self.decoder).predict(corpus)
        labels = [label for path in paths for label in path]
        best = np.empty(len(order), np.intp)
        best[order] = self._class_of_label[np.searchsorted(self.tagger_.classes_, labels)]
        return self.classes_[best]

    def _check_decoder(self) -> None:
        # Any other tagger, such as a search, is checked when it predicts.
        is_plain = isinstance(self.tagger, ChainEstimator)
        check_option(
            "decoder", self.decoder, self.tagger._decoders if is_plain else (*DECODERS, "greedy")
        )
        if is_plain and self.tagger.decoder not in (ChainEstimator.decoder, self.decoder):
            raise ValueError(
                f"the tagger has decoder={self.tagger.decoder!r}, but RowClassifier decodes by its "
                f"own, which is {self.decoder!r}. Set decoder on the RowClassifier instead"
            )

    def _check_has_transitions(self, corpus: Corpus) -> None:
        n_rows, n_sequences = corpus.n_tokens, len(corpus)
        if n_rows > _MAX_UNCHECKED_ROWS and n_sequences > _MAX_SEQUENCES_PER_ROW * n_rows:
            raise ValueError(
                f"sequence={self.sequence!r} splits the {n_rows:,} rows of X into {n_sequences:,} "
                "sequences, which leaves almost no transitions to learn. Name the column of "
                "sequence ids, which an earlier step such as a ColumnTransformer may have moved. "
                "If the rows are independent, use MaxEnt"
            )

    def __skseq_getstate__(self) -> State | None:
        if not hasattr(self, "tagger_"):
            return None
        return {
            "input": input_state(self),
            "sequence_column": self._sequence_format.sequence_column,
            "is_sparse": self._sequence_format.is_sparse,
            "classes": self.classes_,
            "tagger": self.tagger_,
        }

    def __skseq_setstate__(self, state: State) -> None:
        saved = StateReader(state)
        restore_input(self, saved.section("input"))
        saved.require("input", not self._row_format.has_dicts, "a table's columns")
        categories = self._row_format.categories
        sequence = saved.integer("sequence_column", 0, self.n_features_in_ - 1)
        saved.require("sequence_column", sequence not in categories, "no column of categories")
        sequence_format = SequenceFormat(sequence, saved.flag("is_sparse"), categories)

        classes = saved.classes()
        tagger = saved.instance("tagger", BaseEstimator)
        labels = getattr(tagger, "classes_", None)
        known = set(_as_labels(classes).tolist())
        is_valid = isinstance(labels, np.ndarray) and known.issuperset(labels.tolist())
        saved.require("tagger", is_valid, "a fitted tagger whose labels are among the classes")
        self._set_model(tagger, classes, sequence_format)

    def _set_model(
        self, tagger: BaseEstimator, classes: Array, sequence_format: SequenceFormat
    ) -> None:
        self.tagger_ = tagger
        self.classes_ = classes
        self._sequence_format = sequence_format
        # The tagger lacks a class whose rows all had the weight zero.
        self._class_of_label = np.searchsorted(_as_labels(classes), tagger.classes_.tolist())

    def _read(self, X: TableLike) -> tuple[Corpus, Array]:
        """Give the tagger's input, and each of its tokens' row in `X`."""
        check_is_fitted(self)
        table = Table(X)
        table.check_is_2d()
        table.check_columns(self)
        self._row_format.check_category_types(table)
        corpus, order = self._sequence_format.read(table)
        return _with_bias(corpus), order


def _with_decoder(tagger: BaseEstimator, decoder: str) -> BaseEstimator:
    """Give a shallow copy of a fitted tagger, alone or in a pipeline or search, with a decoder."""
    if hasattr(tagger, "best_estimator_"):
        return _with_decoder(tagger.best_estimator_, decoder)
    tagger = copy(tagger)
    if isinstance(tagger, Pipeline):
        name, last_step = tagger.steps[-1]
        tagger.steps = [*tagger.steps[:-1], (name, _with_decoder(last_step, decoder))]
    else:
        tagger.decoder = decoder
    return tagger


def _with_bias(corpus: Corpus) -> Corpus:
    bias = assemble(
        names=Names.pack([mark("bias", TRUE)]),
        ids=np.zeros(corpus.n_tokens),
        values=np.empty(0),
        token_offsets=np.arange(corpus.n_tokens + 1),
        offsets=corpus.offsets,
        vectors={},
    )
    return merge_tokens([("", bias), ("", corpus)])


def _as_labels(classes: Array) -> Array:
    """Turn bools and whole floats into integers, which `class_weight` or constraints may name."""
    return classes.astype(np.int64) if classes.dtype.kind in "bf" else classes


def _sequence_weights(sample_weight: ArrayLike, order: Array, offsets: Array) -> Array:
    """Give each sequence the weight that its rows share."""
    weights = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
    if weights.shape != order.shape:
        raise ValueError(f"sample_weight must have shape {order.shape}, got {weights.shape}")
    of_first_rows = weights[order[offsets[:-1]]]
    differs = np.repeat(of_first_rows, np.diff(offsets)) != weights[order]
    if differs.any():
        raise ValueError(
            f"sample_weight, row {order[differs.argmax()]}: all rows of a sequence must "
            "have one weight"
        )
    return of_first_rows
