"""The input that python-crfsuite takes."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from skseq._typing import LabelsLike, SequencesLike
from skseq._validation import iter_sequences
from skseq.corpus import FALSE, Corpus, Labels, Names, Vocabulary, assemble, concatenate, to_text


class ItemSequence:
    """The features of one sequence, checked and encoded once, as ``pycrfsuite.ItemSequence``.

    Parameters
    ----------
    pyseq : iterable of tokens
        A token is a dict of features, or a list of their names. Later changes to it have no effect.

    Examples
    --------
    >>> ItemSequence([["end"], {"word": "red", "previous": {"title": False}}]).items()
    [{'end': 1.0}, {'word:red': 1.0, 'previous:title': 0.0}]
    """

    def __init__(self, pyseq: "Iterable[object] | ItemSequence") -> None:
        self._corpus = encode_one(pyseq)
        self._corpus.refuse_nan()
        if self._corpus.vectors:
            raise TypeError(
                f"the key {min(self._corpus.vectors)!r} holds a vector, which CRFsuite's models "
                "cannot have. Give each of its values a key"
            )

    def __len__(self) -> int:
        return self._corpus.n_tokens

    def __repr__(self) -> str:
        return f"<ItemSequence of size {len(self)}>"

    def items(self) -> list[dict[str, float]]:
        """Give ``{attribute: value}`` for each token. The values of a repeated name add up."""
        corpus = self._corpus
        names, marks = corpus.names.take(corpus.ids).plain()
        values = np.where(marks == FALSE, 0.0, corpus.values if len(corpus.values) else 1.0)
        entries = list(zip(map(to_text, names), values.tolist(), strict=True))
        tokens = []
        for start, end in pairwise(corpus.token_offsets.tolist()):
            token: dict[str, float] = {}
            for name, value in entries[start:end]:
                token[name] = token.get(name, 0.0) + value
            tokens.append(token)
        return tokens


class CorpusBuilder:
    """Collects sequences one at a time, and stores each distinct name once."""

    def __init__(self) -> None:
        self._vocabulary = Vocabulary()
        self._no_names = Names.pack([])
        self._parts: list[Corpus] = []  # their ids index the vocabulary

    def append(self, items: ItemSequence) -> None:
        """Add a sequence."""
        part = items._corpus
        ids = self._vocabulary.add(part.names)[part.ids]
        values = part.values.copy()  # a view would keep a much larger buffer alive
        self._parts.append(
            assemble(self._no_names, ids, values, part.token_offsets, part.offsets, {})
        )

    def corpus(self) -> Corpus:
        """Join the sequences, of which there must be at least one."""
        whole = concatenate(self._parts)
        names = self._vocabulary.names
        return assemble(names, whole.ids, whole.values, whole.token_offsets, whole.offsets, {})


def encode_one(xseq: Iterable[object] | ItemSequence) -> Corpus:
    """Encode a single sequence."""
    return xseq._corpus if isinstance(xseq, ItemSequence) else encode([xseq])


def encode(X: SequencesLike) -> Corpus:
    """Encode sequences, which may also be an `ItemSequence` of either library, or hold bytes."""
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


def split_strings(y: LabelsLike, name: str = "y") -> LabelsLike:
    """Read a sequence's labels that are one string as a label for each character."""
    if isinstance(y, Labels):
        return y
    sequences = iter_sequences(y, name, "labels", keep=lambda labels: isinstance(labels, str))
    return [list(labels) for labels in sequences]


def labels_as_first_seen(labels: Labels) -> list[Any]:
    """List the classes in order of first appearance, as CRFsuite numbers them."""
    _, first_tokens = np.unique(labels.codes, return_index=True)
    return labels.classes[labels.codes[np.sort(first_tokens)]].tolist()


def _is_item_sequence(sequence: object) -> bool:
    return type(sequence).__name__ == "ItemSequence"


def _decode_bytes(value: Any) -> Any:
    """Copy nested containers, with text in place of bytes."""
    if isinstance(value, dict):
        return {_decode_bytes(key): _decode_bytes(item) for key, item in value.items()}
    if type(value) in (list, tuple, set):
        return type(value)(map(_decode_bytes, value))
    return value.decode() if isinstance(value, bytes) else value
