"""The record of a fit that `training_log_` gives."""

from typing import Any, NamedTuple

import numpy as np

from skseq._jit import Array
from skseq._validation import check_same_lengths
from skseq.corpus import Corpus, Labels
from skseq.linear import LinearModel, WeightIndex


class LabelScore(NamedTuple):
    """A label's tokens in development data: found rightly, found, and there to find."""

    match: int
    model: int
    ref: int
    precision: float
    recall: float
    f1: float


class TrainingLog(NamedTuple):
    """What happened in each iteration, and how many weights there were."""

    records: list[dict[str, Any]]
    featgen_num_features: int

    @property
    def iterations(self) -> list[dict[str, Any]]:
        """A dict for each iteration."""
        return [
            own | {"scores": {label: LabelScore(*row) for label, row in own["scores"].items()}}
            for own in self.records
        ]

    @property
    def training_seconds(self) -> float:
        """Their time in all."""
        return sum(own["time"] for own in self.records)

    @property
    def last_iteration(self) -> dict[str, Any] | None:
        """The last of those."""
        return self.iterations[-1] if self.records else None

    @property
    def log(self) -> list[str]:
        """A line for each iteration."""
        return [f"{_line(own)}\n" for own in self.records]


def _line(record: dict[str, Any]) -> str:
    line = "Iter {num:<3} time={time:<5.2f} loss={loss:<8.2f} active={active_features:<5}"
    line += " F1={avg_f1:0.3f} accuracy={item_accuracy_float:0.3f}" * ("avg_f1" in record)
    return line.format(**record)


class Recorder:
    """Notes each iteration, with its scores on any development data."""

    def __init__(self, dev: tuple[Corpus, Labels] | None, verbose: bool) -> None:
        self._dev, self._verbose = dev, verbose
        self.records: list[dict[str, Any]] = []
        self.n_weights = 0
        if dev:
            check_same_lengths(dev[0].offsets, dev[1].offsets, "X_dev", "y_dev")

    def record(self, index: WeightIndex, weights: Array, loss: float, seconds: float) -> None:
        """Add an iteration's record."""
        record = {"num": len(self.records) + 1, "loss": float(loss), "time": seconds, "scores": {}}
        record["feature_norm"] = float(np.sqrt(np.square(weights).sum()))
        record["active_features"], self.n_weights = int(np.count_nonzero(weights)), len(weights)
        if self._dev and self._dev[0].n_tokens:
            record |= _scores(LinearModel.from_vector(index, weights), *self._dev)
        self.records.append(record)
        if self._verbose:
            print(_line(record))


def _scores(model: LinearModel, corpus: Corpus, labels: Labels) -> dict[str, Any]:
    found, classes = model.viterbi(corpus), model.classes
    true = labels.codes_in(classes)
    parts = found[found == true], found, true[true >= 0]
    match, n_found, ref = (np.bincount(own, minlength=len(classes)) for own in parts)
    rates = (
        match / np.maximum(n_found, 1),
        match / np.maximum(ref, 1),
        2 * match / np.maximum(n_found + ref, 1),
    )
    rows = zip(*(own.tolist() for own in (match, n_found, ref, *rates)), strict=True)
    n_wrong = np.diff(np.append(0, np.cumsum(found != true))[corpus.offsets])
    return {
        "scores": dict(zip(classes.tolist(), rows, strict=True)),
        **{f"avg_{k}": float(v.mean()) for k, v in zip(LabelScore._fields[3:], rates, strict=True)},
        "item_accuracy": (int((found == true).sum()), len(true)),
        "instance_accuracy": (int((n_wrong == 0).sum()), len(n_wrong)),
        "item_accuracy_float": float(np.mean(found == true)),
        "instance_accuracy_float": float(np.mean(n_wrong == 0)),
    }
