"""A model that answers about one sequence at a time, and the input that python-crfsuite takes."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from skseq._files import FilePath, write_lines
from skseq._typing import Label, SequencesLike
from skseq._validation import iter_sequences
from skseq.corpus import Corpus
from skseq.crfsuite._model_file import parse_model
from skseq.tagging import CRF


def encode(X: SequencesLike) -> Corpus:
    """Encode sequences, which may also be python-crfsuite's `ItemSequence` or hold bytes."""
    if isinstance(X, Corpus):
        return X

    def needs_no_copy(sequence: object) -> bool:
        return _is_item_sequence(sequence) or isinstance(sequence, np.ndarray)

    sequences = [
        sequence.items() if _is_item_sequence(sequence) else sequence
        for sequence in iter_sequences(X, keep=needs_no_copy)
    ]
    try:
        return Corpus.from_dicts(sequences)
    except TypeError:
        return Corpus.from_dicts(_decode_bytes(sequences))


def _is_item_sequence(sequence: object) -> bool:
    return type(sequence).__name__ == "ItemSequence"


def _decode_bytes(value: Any) -> Any:
    """Copy nested containers, with text in place of bytes."""
    if isinstance(value, dict):
        return {_decode_bytes(key): _decode_bytes(item) for key, item in value.items()}
    if type(value) in (list, tuple, set):
        return type(value)(map(_decode_bytes, value))
    return value.decode() if isinstance(value, bytes) else value


class Tagger:
    """The interface of ``pycrfsuite.Tagger``, which ``tagger_`` gives."""

    def __init__(self, model: CRF, labels: Sequence[Label]) -> None:
        self.model, self._labels = model, labels
        self.set([])

    def open(self, name: FilePath) -> None:
        """Take the model in a file."""
        self.open_inmemory(Path(name).read_bytes())

    def open_inmemory(self, value: bytes) -> None:
        """Take the model in these bytes."""
        self.model, self._labels = parse_model(value, "the model")
        self._marginals = None

    def close(self) -> None:
        """Do nothing, since no file stays open."""

    def labels(self) -> list[Label]:
        """List the labels."""
        return list(self._labels)

    def set(self, xseq: Iterable[object]) -> None:
        """Choose the sequence that later calls are about."""
        self._corpus = encode([xseq])
        self._marginals = None

    def tag(self, xseq: Iterable[object] | None = None) -> list[Label]:
        """Give the best labels of this sequence, or of the last one."""
        if xseq is not None:
            self.set(xseq)
        return self.model.predict(self._corpus)[0]

    def probability(self, yseq: Iterable[Label]) -> float:
        """Give the probability of some labels."""
        return float(np.exp(self.model.log_likelihood(self._corpus, [yseq])[0]))

    def marginal(self, y: Label, pos: int) -> float:
        """Give the probability of a label at a position."""
        table = self._marginals
        if table is None:
            table = self._marginals = self.model.predict_proba(self._corpus)[0]
        if y not in self._labels or not 0 <= pos < len(table):
            raise ValueError(f"there is no label {y!r} at position {pos} of {len(table)}")
        return float(table[pos, self.model.classes_.tolist().index(y)])

    def info(self) -> SimpleNamespace:
        """Give the `labels`, `attributes`, `transitions` and `state_features`."""
        labels = {label: str(k) for k, label in enumerate(self._labels)}
        names = {name: str(k) for k, name in enumerate(self.model.feature_names_)}
        return SimpleNamespace(
            header={"num_labels": str(len(labels)), "num_attrs": str(len(names))},
            labels=labels,
            attributes=names,
            transitions=self.model.transition_features_,
            state_features=self.model.state_features_,
        )

    def dump(self, filename: FilePath | None = None) -> None:
        """Write the weights as text, to a file or to standard output."""
        sections = {
            "TRANSITIONS": self.model.transition_features_,
            "STATE_FEATURES": self.model.state_features_,
        }
        lines = []
        for name, weights in sections.items():
            rows = (f"  {source} --> {label}: {w:f}" for (source, label), w in weights.items())
            lines += [f"{name} = {{", *rows, "}"]
        if filename is None:
            sys.stdout.writelines(f"{line}\n" for line in lines)
        else:
            write_lines(filename, lines, "utf-8")
