"""The summariser's features: what a sentence's place in its document says about it."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from skseq._jit import Array, filled_bounds, offsets_of
from skseq._typing import SequencesLike
from skseq._validation import describe, flatten_sequences, locate
from skseq.corpus import Symbols, is_null

FEATURE_NAMES = (
    "position",
    "relative position",
    "length",
    "relative length",
    "length before",
    "length after",
    "similarity",
    "similarity rank",
    "frequency rank",
    "new speaker",
    "speaker's last",
    "speaker's share",
    "position in turn",
    "duration",
)

_WORD = re.compile(r"\w+")

_NO_NEIGHBOUR = -2  # differs from every code of a speaker or turn, and from -1 for unknown


class Documents(NamedTuple):
    """Sentences laid end to end, with their features: NaN where the input does not tell."""

    texts: list[str]
    offsets: Array
    features: dict[str, Array]

    @classmethod
    def read(cls, X: SequencesLike) -> "Documents":
        """Check documents, and compute their sentences' features."""
        items, offsets = flatten_sequences(X, "X", "sentences")
        sentences = [_read_sentence(item, offsets, t) for t, item in enumerate(items)]
        texts = [sentence["text"] for sentence in sentences]
        if not texts:
            return cls(texts, offsets, {})
        bounds = filled_bounds(offsets)  # the offsets of the documents that are not empty
        features = _text_features(texts, bounds) | _speech_features(sentences, bounds)
        return cls(texts, offsets, features)

    def matrix(self, names: list[str]) -> Array:
        """Give some features, of shape (n_sentences, n_names)."""
        return np.column_stack([self.features[name] for name in names])


def _read_sentence(item: object, offsets: Array, t: int) -> Mapping[str, Any]:
    sentence = item if isinstance(item, Mapping) else {"text": item}
    if not isinstance(sentence.get("text"), str):
        raise TypeError(
            f"X, {locate(offsets, t)}: expected a sentence, or a dict with one under the key "
            f"'text', got {describe(item)}"
        )
    for key in ("speaker", "turn", "duration"):
        value = sentence.get(key)
        if key == "duration":
            is_valid = isinstance(value, Real) and 0 <= float(value) < np.inf
            expected = "a number from 0 up"
        else:
            is_valid = isinstance(value, str | Real)
            expected = "a string or a number"
        if not (is_valid or is_null(value)):
            raise ValueError(
                f"X, {locate(offsets, t)}, key {key!r}: expected {expected}, got {describe(value)}"
            )
    return sentence


def _document_indices(bounds: Array) -> Array:
    return np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))


def _previous(values: Array, bounds: Array, default: float) -> Array:
    """Give each sentence the value of the one before it in its document."""
    shifted = np.roll(values.astype(np.float64), 1)
    shifted[bounds[:-1]] = default
    return shifted


def _next(values: Array, bounds: Array, default: float) -> Array:
    """Give each sentence the value of the one after it in its document."""
    shifted = np.roll(values.astype(np.float64), -1)
    shifted[bounds[1:] - 1] = default
    return shifted


def _relative_ranks(values: Array, bounds: Array) -> Array:
    """Rank each document's sentences from the highest value, on a scale from 0 to 1."""
    documents = _document_indices(bounds)
    order = np.lexsort((-values.round(9), documents))
    ranks = np.empty(len(values))
    ranks[order] = (np.arange(len(values)) - bounds[documents] + 0.5) / np.diff(bounds)[documents]
    return ranks


def _text_features(texts: list[str], bounds: Array) -> dict[str, Array]:
    documents, n_sentences = _document_indices(bounds), np.diff(bounds)
    words = [_WORD.findall(text.lower()) for text in texts]
    lengths = np.array(list(map(len, words)))
    indptr = offsets_of(lengths)

    # A word has a column in each document, so that no document's features depend on another's.
    pairs = (
        (d, word)
        for d, sentence in zip(documents.tolist(), words, strict=True)
        for word in sentence
    )
    columns = Symbols.encode(pairs, int(indptr[-1]))
    column_documents = np.array([d for d, _ in columns.symbols], np.int64)
    n_columns = len(column_documents)
    counts = csr_array((np.ones(indptr[-1]), columns.codes, indptr), (len(texts), n_columns))
    counts.sum_duplicates()

    # The cosine of a sentence's tf-idf vector and the sum of its document's.
    sentence_frequency = np.bincount(counts.indices, minlength=n_columns)
    idf = np.log((n_sentences[column_documents] + 1) / sentence_frequency)
    tf_idf = csr_array(counts * idf)
    centroids = tf_idf.sum(axis=0)
    centroid_squares = np.bincount(column_documents, centroids**2, len(n_sentences))
    squared_norms = tf_idf.power(2).sum(axis=1) * centroid_squares[documents]
    similarity = tf_idf @ centroids / np.sqrt(np.maximum(squared_norms, 1e-300))
    frequency = tf_idf @ (counts.sum(axis=0) - 1) / np.maximum(lengths, 1)

    position = np.arange(len(texts)) - bounds[documents]
    mean_length = np.maximum(np.bincount(documents, lengths) / n_sentences, 1)
    return {
        "position": position,
        "relative position": (position + 0.5) / n_sentences[documents],
        "length": lengths,
        "relative length": lengths / mean_length[documents],
        "length before": _previous(lengths, bounds, 0),
        "length after": _next(lengths, bounds, 0),
        "similarity": similarity.round(9),
        "similarity rank": _relative_ranks(similarity, bounds),
        "frequency rank": _relative_ranks(frequency, bounds),
    }


def _speech_features(sentences: list[Mapping[str, Any]], bounds: Array) -> dict[str, Array]:
    documents, n = _document_indices(bounds), len(sentences)
    speakers = Symbols.encode((sentence.get("speaker") for sentence in sentences), n).codes
    turns = Symbols.encode((sentence.get("turn") for sentence in sentences), n).codes
    has_speaker, has_turn = speakers >= 0, turns >= 0

    is_new = _previous(speakers, bounds, _NO_NEIGHBOUR) != speakers
    is_last = _next(speakers, bounds, _NO_NEIGHBOUR) != speakers
    speaker_in_document = documents * (n + 1) + speakers
    _, inverse, counts = np.unique(speaker_in_document, return_inverse=True, return_counts=True)
    share = counts[inverse] / np.diff(bounds)[documents]

    starts_turn = np.where(has_turn, _previous(turns, bounds, _NO_NEIGHBOUR) != turns, is_new)
    turn_starts = np.maximum.accumulate(np.where(starts_turn, np.arange(n), 0))
    durations = [sentence.get("duration") for sentence in sentences]
    return {
        "new speaker": np.where(has_speaker, is_new, np.nan),
        "speaker's last": np.where(has_speaker, is_last, np.nan),
        "speaker's share": np.where(has_speaker, share, np.nan),
        "position in turn": np.where(has_speaker | has_turn, np.arange(n) - turn_starts, np.nan),
        "duration": np.array([np.nan if is_null(d) else d for d in durations], np.float64),
    }
