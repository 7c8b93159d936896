"""A model that answers about one sequence at a time, and the input that python-crfsuite takes."""

import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from skseq._files import FilePath, write_lines
from skseq._validation import iter_sequences
from skseq.corpus import Corpus
from skseq.crfsuite._model_file import parse_model
from skseq.tagging import CRF


def encode(X: Any) -> Corpus:
    """Encode sequences, which may also be python-crfsuite's `ItemSequence` or hold bytes."""
    if isinstance(X, Corpus):
        return X
    sequences = [
        own.items() if _is_foreign(own) else own
        for own in iter_sequences(
            X, keep=lambda own: _is_foreign(own) or isinstance(own, np.ndarray)
        )
    ]
    try:
        return Corpus.from_dicts(sequences)
    except TypeError:
        return Corpus.from_dicts(_decoded(sequences))


def _is_foreign(sequence: Any) -> bool:
    return type(sequence).__name__ == "ItemSequence"


def _decoded(value: Any) -> Any:
    if isinstance(value, dict):
        return {_decoded(key): _decoded(own) for key, own in value.items()}
    if type(value) in (list, tuple, set):
        return type(value)(map(_decoded, value))
    return value.decode() if isinstance(value, bytes) else value


class Tagger:
    """The calls of ``pycrfsuite.Tagger``, which ``tagger_`` answers."""

    def __init__(self, model: CRF, labels: list[Any]) -> None:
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

    def labels(self) -> list[Any]:
        """List the labels."""
        return list(self._labels)

    def set(self, xseq: Any) -> None:
        """Choose the sequence that later calls are about."""
        self._corpus = encode([xseq])
        self._marginals = None

    def tag(self, xseq: Any = None) -> list[Any]:
        """Give the best labels of this sequence, or of the last one."""
        if xseq is not None:
            self.set(xseq)
        return self.model.predict(self._corpus)[0]

    def probability(self, yseq: Any) -> float:
        """Give the probability of some labels."""
        return float(np.exp(self.model.log_likelihood(self._corpus, [yseq])[0]))

    def marginal(self, y: Any, pos: int) -> float:
        """Give the probability of a label at a position."""
        table = self._marginals
        if table is None:
            table = self._marginals = self.model.predict_proba(self._corpus)[0]
        if y not in self._labels or not 0 <= pos < len(table):
            raise ValueError(f"there is no label {y!r} at position {pos} of {len(table)}")
        return float(table[pos, self.model.classes_.tolist().index(y)])

    def info(self) -> SimpleNamespace:
        """Give the `labels`, `attributes`, `transitions` and `state_features`."""
        labels, names = (
            {name: str(k) for k, name in enumerate(own)}
            for own in (self._labels, self.model.feature_names_)
        )
        return SimpleNamespace(
            header={"num_labels": str(len(labels)), "num_attrs": str(len(names))},
            labels=labels,
            attributes=names,
            transitions=self.model.transition_features_,
            state_features=self.model.state_features_,
        )

    def dump(self, filename: FilePath | None = None) -> None:
        """Write the weights as text, to a file or to standard output."""
        info, lines = self.info(), list[str]()
        for name, weights in (
            ("TRANSITIONS", info.transitions),
            ("STATE_FEATURES", info.state_features),
        ):
            rows = (f"  {source} --> {label}: {w:f}" for (source, label), w in weights.items())
            lines += [f"{name} = {{", *rows, "}"]
        if filename is None:
            sys.stdout.writelines(f"{line}\n" for line in lines)
        else:
            write_lines(filename, lines, "utf-8")
