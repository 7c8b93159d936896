"""The progress of a `Trainer`, as the messages and events of python-crfsuite."""

import time
from collections.abc import Callable
from fractions import Fraction

from skseq._jit import Array
from skseq.corpus import Corpus, Labels
from skseq.crfsuite._log import LabelScore, Record, Recorder
from skseq.linear import WeightIndex


class TrainerLog:
    """What python-crfsuite's ``logparser`` knows about the current or last training."""

    def __init__(self) -> None:
        self.log: list[str] = []
        self.last_log = ""
        self.iterations: list[Record] = []
        self.last_iteration: Record | None = None
        self.featgen_percent = 0
        self.featgen_num_features: int | None = None
        self.featgen_seconds: float | None = None
        self.training_seconds: float | None = None
        self.storing_seconds: float | None = None


class Reporter(Recorder):
    """Fills a `TrainerLog`, and calls ``send(event, text)`` at each stage of training."""

    def __init__(
        self,
        X_dev: Corpus | None,
        y_dev: Labels | None,
        log: TrainerLog,
        send: Callable[[str, str], None],
        algorithm: str,
    ) -> None:
        super().__init__(X_dev, y_dev, verbose=False)
        self._log, self._send, self._algorithm = log, send, algorithm
        self._stage_started = time.perf_counter()
        send("start", "Feature generation\n")

    def start(self, index: WeightIndex) -> None:
        """Report that the weights have been chosen."""
        super().start(index)
        log = self._log
        log.featgen_percent, log.featgen_num_features = 100, index.size
        log.featgen_seconds = seconds = self._end_stage()
        self._send("featgen_progress", "type: CRF1d\n")
        self._send(
            "featgen_end", f"Number of features: {index.size}\nSeconds required: {seconds:.3f}\n"
        )
        self._send("prepared", f"\nOptimization with {self._algorithm}\n\n")

    def record(self, index: WeightIndex, weights: Array, loss: float, seconds: float) -> None:
        """Report an iteration."""
        super().record(index, weights, loss, seconds)
        record = self._records[-1]
        info = record | {"scores": {k: LabelScore(*row) for k, row in record["scores"].items()}}
        for key in info.keys() & {"item_accuracy", "instance_accuracy"}:
            info[key] = Fraction(*info[key])
        self._log.iterations.append(info)
        self._log.last_iteration = info
        title = "Epoch" if self._algorithm == "l2sgd" else "Iteration"
        self._send("iteration", _format_iteration(title, record))

    def end_optimization(self) -> None:
        """Report that the last iteration is over."""
        self._log.training_seconds = seconds = self._end_stage()
        self._send("optimization_end", f"Total seconds required for training: {seconds:.3f}\n\n")

    def end_storing(self) -> None:
        """Report that the model has been written."""
        self._log.storing_seconds = seconds = self._end_stage()
        self._send("end", f"Storing the model\nSeconds required: {seconds:.3f}\n\n")

    def _end_stage(self) -> float:
        started, self._stage_started = self._stage_started, time.perf_counter()
        return self._stage_started - started


def _format_iteration(title: str, record: Record) -> str:
    """Write an iteration in CRFsuite's words, which programs parse."""
    text = (
        "***** {title} #{num} *****\n"
        "Loss: {loss:f}\n"
        "Feature norm: {feature_norm:f}\n"
        "Active features: {active_features}\n"
        "Seconds required for this iteration: {time:.3f}\n"
    ).format(title=title, **record)
    if record["scores"]:
        text += "Performance by label (#match, #model, #ref) (precision, recall, F1):\n"
        for label, row in record["scores"].items():
            text += "    {}: ({}, {}, {}) ({:.4f}, {:.4f}, {:.4f})\n".format(label, *row)
        text += (
            "Macro-average precision, recall, F1: ({avg_precision:f}, {avg_recall:f}, {avg_f1:f})\n"
            "Item accuracy: {item_accuracy[0]} / {item_accuracy[1]} ({item_accuracy_float:.4f})\n"
            "Instance accuracy: {instance_accuracy[0]} / {instance_accuracy[1]} "
            "({instance_accuracy_float:.4f})\n"
        ).format(**record)
    return f"{text}\n"
