"""The record of a fit that `training_log_` gives, in sklearn-crfsuite's terms."""

from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from skseq._jit import Array, offsets_of
from skseq._state import State, StateReader
from skseq._validation import check_same_lengths
from skseq.corpus import Corpus, Labels
from skseq.linear import LinearModel, WeightIndex

# One iteration's figures. Under "scores" it maps each label to the values of a `LabelScore`.
Record: TypeAlias = dict[str, Any]


class LabelScore(NamedTuple):
    """A label's counts of correct, predicted and true tokens in development data, and its rates."""

    match: int
    model: int
    ref: int
    precision: float
    recall: float
    f1: float


class TrainingLog(NamedTuple):
    """What happened in each iteration, and how many weights there were."""

    records: list[Record]
    featgen_num_features: int

    @classmethod
    def from_state(cls, state: StateReader) -> "TrainingLog":
        """Undo `to_state`."""
        for record in state.sections("iterations"):
            printed = ["num", "time", "loss", "active_features"]
            if "avg_f1" in record.field_names():
                printed += ["avg_f1", "item_accuracy_float"]
            for key in printed:
                record.require(key, isinstance(record.unchecked(key), Real), "a number")
            rows, n_values = record.instance("scores", dict).values(), len(LabelScore._fields)
            is_valid = all(isinstance(row, tuple) and len(row) == n_values for row in rows)
            record.require("scores", is_valid, f"{n_values} values for each label")
        return cls(state.instance("iterations", list), state.integer("n_weights"))

    def to_state(self) -> State:
        """Give the log for a model file."""
        return {"iterations": self.records, "n_weights": self.featgen_num_features}

    @property
    def iterations(self) -> list[Record]:
        """A dict for each iteration."""
        iterations = []
        for record in self.records:
            scores = {label: LabelScore(*row) for label, row in record["scores"].items()}
            iterations.append(record | {"scores": scores})
        return iterations

    @property
    def training_seconds(self) -> float:
        """The time that all the iterations took."""
        return sum(record["time"] for record in self.records)

    @property
    def last_iteration(self) -> Record | None:
        """The last of `iterations`."""
        return self.iterations[-1] if self.records else None

    @property
    def log(self) -> list[str]:
        """A line for each iteration."""
        return [f"{_format(record)}\n" for record in self.records]


def _format(record: Record) -> str:
    line = "Iter {num:<3} time={time:<5.2f} loss={loss:<8.2f} active={active_features:<5}"
    if "avg_f1" in record:
        line += " F1={avg_f1:0.3f} accuracy={item_accuracy_float:0.3f}"
    return line.format(**record)


class Recorder:
    """Records each iteration, with its scores on any development data."""

    def __init__(self, X_dev: Corpus | None, y_dev: Labels | None, verbose: bool) -> None:
        if X_dev is not None and y_dev is not None:
            check_same_lengths(X_dev.offsets, y_dev.offsets, "X_dev", "y_dev")
        self._X_dev, self._y_dev, self._verbose = X_dev, y_dev, verbose
        self._records: list[Record] = []
        self._n_weights = 0

    def start(self, index: WeightIndex) -> None:
        """Note the weights that have been chosen."""
        self._n_weights = index.size

    def record(self, index: WeightIndex, weights: Array, loss: float, seconds: float) -> None:
        """Add an iteration's record."""
        record = {
            "num": len(self._records) + 1,
            "loss": float(loss),
            "time": seconds,
            "scores": {},
            "feature_norm": float(np.sqrt(np.square(weights).sum())),
            "active_features": int(np.count_nonzero(weights)),
        }
        if self._X_dev is not None and self._y_dev is not None and self._X_dev.n_tokens:
            record |= _evaluate(LinearModel.from_vector(index, weights), self._X_dev, self._y_dev)
        self._records.append(record)
        if self._verbose:
            print(_format(record))

    def training_log(self) -> TrainingLog:
        """Give all that has been recorded."""
        return TrainingLog(self._records, self._n_weights)


def _evaluate(model: LinearModel, corpus: Corpus, labels: Labels) -> Record:
    """Score a model's predictions as CRFsuite does."""
    predicted, true = model.viterbi(corpus), labels.codes_in(model.classes)
    is_correct, n_classes = predicted == true, len(model.classes)
    n_correct = np.bincount(predicted[is_correct], minlength=n_classes)
    n_predicted = np.bincount(predicted, minlength=n_classes)
    n_true = np.bincount(true[true >= 0], minlength=n_classes)
    precision = n_correct / np.maximum(n_predicted, 1)
    recall = n_correct / np.maximum(n_true, 1)
    f1 = 2 * n_correct / np.maximum(n_predicted + n_true, 1)
    columns = (n_correct, n_predicted, n_true, precision, recall, f1)
    rows = zip(*(column.tolist() for column in columns), strict=True)
    is_sequence_correct = np.diff(offsets_of(~is_correct)[corpus.offsets]) == 0
    return {
        "scores": dict(zip(model.classes.tolist(), rows, strict=True)),
        "avg_precision": float(precision.mean()),
        "avg_recall": float(recall.mean()),
        "avg_f1": float(f1.mean()),
        "item_accuracy": (int(is_correct.sum()), len(true)),
        "instance_accuracy": (int(is_sequence_correct.sum()), len(is_sequence_correct)),
        "item_accuracy_float": float(is_correct.mean()),
        "instance_accuracy_float": float(is_sequence_correct.mean()),
    }
