"""A tagger as a classifier of a table's rows."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from skseq._calls import atomic
from skseq._jit import Array
from skseq._state import State, StateReader
from skseq._validation import check_option
from skseq.corpus import Corpus, split
from skseq.tables import RowFormat, input_state, read_classes, restore_input
from skseq.tagging._base import DECODERS
from skseq.tagging._table import Schema, SequenceTable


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
    decoder : {"marginal", "viterbi"}, default="marginal"
        Whether `predict` is the arg max of `predict_proba`, or each sequence's best path.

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

    def __init__(self, tagger: Any, sequence: str | int, *, decoder: str = "marginal") -> None:
        self.tagger = tagger
        self.sequence = sequence
        self.decoder = decoder

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    @atomic
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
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
        check_option("decoder", self.decoder, DECODERS)
        table = SequenceTable(X, self.sequence)
        classes, codes = read_classes(y, len(table.order))
        # Bools and whole floats become the integers that class_weight or constraints may name.
        labels = split(_plain(classes)[codes[table.order]].tolist(), table.offsets)
        options = (
            {} if sample_weight is None else {"sample_weight": _by_sequence(sample_weight, table)}
        )
        tagger = clone(self.tagger).fit(table.to_corpus(), labels, **options)

        validate_data(self, X, skip_check_array=True)
        self.classes_ = classes
        if classes.dtype.kind in "OU":  # mending a broken span can add a label
            self.classes_ = np.union1d(self.classes_, np.array(tagger.classes_.tolist()))
        self._columns = np.searchsorted(_plain(self.classes_), tagger.classes_.tolist())
        self.tagger_, self._schema = tagger, table.schema
        self._row_format = RowFormat(False, table.schema.categories, False)
        return self

    def predict_proba(self, X: Any) -> Array:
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
        proba[np.ix_(order, self._columns)] = np.concatenate(self.tagger_.predict_proba(corpus))
        return proba

    def predict(self, X: Any) -> Array:
        """Give each row's class.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        check_option("decoder", self.decoder, DECODERS)
        if self.decoder == "marginal":
            best = self.predict_proba(X).argmax(axis=1)
        else:
            corpus, order = self._read(X)
            path = [label for best in self.tagger_.predict_nbest(corpus, 1) for label in best[0][0]]
            best = np.empty(len(order), np.intp)
            best[order] = self._columns[np.searchsorted(self.tagger_.classes_, path)]
        return self.classes_[best]

    def __skseq_getstate__(self) -> State | None:
        if not hasattr(self, "tagger_"):
            return None
        return {
            "input": input_state(self),
            "sequence_column": self._schema.sequence,
            "is_sparse": self._schema.is_sparse,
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
        self._schema = Schema(sequence, saved.flag("is_sparse"), categories)
        self.classes_ = saved.classes()
        self.tagger_ = saved.unchecked("tagger")
        labels = getattr(self.tagger_, "classes_", None)
        known = set(_plain(self.classes_).tolist())
        is_valid = isinstance(labels, np.ndarray) and known.issuperset(labels.tolist())
        saved.require("tagger", is_valid, "a fitted tagger whose labels are among the classes")
        self._columns = np.searchsorted(_plain(self.classes_), self.tagger_.classes_.tolist())

    def _read(self, X: Any) -> tuple[Corpus, Array]:
        check_is_fitted(self)
        if not hasattr(X, "columns"):  # so that a 1-D array is told what is wrong with it
            check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False)
        validate_data(self, X, skip_check_array=True, reset=False)
        table = SequenceTable(X, self.sequence, self._schema)
        return table.to_corpus(), table.order


def _plain(labels: Array) -> Array:
    return labels.astype(np.int64) if labels.dtype.kind in "bf" else labels


def _by_sequence(sample_weight: Any, table: SequenceTable) -> Array:
    weights = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
    if weights.shape != table.order.shape:
        raise ValueError(f"sample_weight must have shape {table.order.shape}, got {weights.shape}")
    firsts = weights[table.order[table.offsets[:-1]]]
    if (unequal := np.repeat(firsts, np.diff(table.offsets)) != weights[table.order]).any():
        raise ValueError(
            f"sample_weight, row {table.order[unequal.argmax()]}: all rows of a sequence must "
            "have one weight"
        )
    return firsts
