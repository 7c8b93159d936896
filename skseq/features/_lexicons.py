"""Features from lists of words and phrases."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

from skseq._calls import atomic
from skseq._validation import check_number, check_option, describe
from skseq.corpus import Corpus
from skseq.features._base import SequenceTransformer
from skseq.features._columns import read_columns


class GazetteerFeatures(SequenceTransformer):
    """Mark the tokens that lie in a listed phrase.

    Every match counts, nested and overlapping ones too. A token gets ``name:B``, ``name:I`` or
    ``name:E`` for its place in a phrase of the list ``name``, or ``name:S`` if it is all of it.

    Parameters
    ----------
    phrases : mapping from str to iterable of phrases
        A phrase is a list of words, or a string that is split at white space.
    ignore_case : bool, default=False
    word_key : str, default="word"
        Where a token that is a dict has its word.

    Examples
    --------
    >>> GazetteerFeatures({"city": ["New York", "York"]}).transform([["in", "New", "York"]])[0]
    [{}, {'city': ['B']}, {'city': ['E', 'S']}]
    """

    def __init__(
        self, phrases: Mapping[str, Any], *, ignore_case: bool = False, word_key: str = "word"
    ) -> None:
        self.phrases = phrases
        self.ignore_case = ignore_case
        self.word_key = word_key

    @atomic
    def fit(self, X: Any, y: Any = None) -> "GazetteerFeatures":
        """Index the phrases, which `transform` otherwise does on every call.

        Parameters
        ----------
        X, y
            Ignored.

        Returns
        -------
        self
        """
        self._indices = {self.ignore_case: self._build_index()}
        return self

    def transform(self, X: Any) -> Corpus:
        """Find the phrases.

        Parameters
        ----------
        X : iterable of sequences
            A sequence is a list of words, or of dicts that hold a word.

        Returns
        -------
        Corpus
        """
        index = getattr(self, "_indices", {}).get(self.ignore_case) or self._build_index()
        return Corpus.from_dicts([_matches(words, index) for words in _sentences(self, X)])

    def _build_index(self) -> dict[tuple[str, ...], list[str]]:
        """Map each phrase to its lists' names, and each start of a phrase to no names."""
        index: dict[tuple[str, ...], list[str]] = {}
        for name, phrase in _entries("phrases", self.phrases):
            words = phrase.split() if isinstance(phrase, str) else phrase
            if not (
                isinstance(words, list | tuple) and words and all(isinstance(w, str) for w in words)
            ):
                raise ValueError(f"phrases[{name!r}]: expected some words, got {describe(phrase)}")
            key = tuple(_folded(self, list(words)))
            for length in range(1, len(key) + 1):
                names = index.setdefault(key[:length], [])
            if name not in names:
                names.append(name)
        return index


class TriggerFeatures(SequenceTransformer):
    """Mark the tokens that have a trigger word somewhere to their left or right in the sequence.

    A token gets ``left:name`` or ``right:name``, and the same joined to its own lower-cased word,
    so that "up" can depend on an earlier "pick".

    Parameters
    ----------
    triggers : iterable of str, or mapping from str to iterable of str
        Words that each go by their own name, or named groups of words.
    max_distance : int, optional
        How far away a trigger may be; by default, anywhere.
    ignore_case : bool, default=True
    word_key : str, default="word"
        Where a token that is a dict has its word.

    Examples
    --------
    >>> TriggerFeatures(["pick"]).transform([["Pick", "it", "up"]])[0][2]
    {'left': ['pick'], 'left|lower': ['pick|up']}
    """

    def __init__(
        self,
        triggers: Any,
        *,
        max_distance: int | None = None,
        ignore_case: bool = True,
        word_key: str = "word",
    ) -> None:
        self.triggers = triggers
        self.max_distance = max_distance
        self.ignore_case = ignore_case
        self.word_key = word_key

    def transform(self, X: Any) -> Corpus:
        """Find the triggers.

        Parameters
        ----------
        X : iterable of sequences
            A sequence is a list of words, or of dicts that hold a word.

        Returns
        -------
        Corpus
        """
        if self.max_distance is not None:
            check_number("max_distance", self.max_distance, 1, integer=True)
        is_grouped = isinstance(self.triggers, Mapping)
        names_of: dict[str, set[str]] = {}
        for name, word in _entries(
            "triggers", self.triggers if is_grouped else {"": self.triggers}
        ):
            if not isinstance(word, str) or " " in word:
                raise TypeError(f"triggers must be words without spaces, got {describe(word)}")
            key = _folded(self, [word])[0]
            names_of.setdefault(key, set()).add(name if is_grouped else key)
        return Corpus.from_dicts(self._features(words, names_of) for words in _sentences(self, X))

    def _features(
        self, words: list[str], names_of: dict[str, set[str]]
    ) -> list[dict[str, list[str]]]:
        tokens: list[dict[str, list[str]]] = [{} for _ in words]
        reach = self.max_distance or len(words)
        for side, places in (("left", range(len(words))), ("right", range(len(words))[::-1])):
            latest: dict[str, int] = {}
            for t in places:
                if near := sorted(name for name, at in latest.items() if abs(t - at) <= reach):
                    tokens[t][side] = near
                    tokens[t][f"{side}|lower"] = [f"{name}|{words[t].lower()}" for name in near]
                latest.update(dict.fromkeys(names_of.get(words[t], ()), t))
        return tokens


def _entries(parameter: str, lists: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(lists, Mapping):
        raise TypeError(f"{parameter} must map names to lists, got {describe(lists)}")
    for name, items in lists.items():
        is_list = isinstance(items, Iterable) and not isinstance(items, str | Iterator)
        if not (isinstance(name, str) and is_list):
            raise TypeError(
                f"{parameter} must hold lists under string names, got {describe(items)}"
            )
        yield from ((name, item) for item in items)


def _folded(transformer: GazetteerFeatures | TriggerFeatures, words: list[str]) -> list[str]:
    check_option("ignore_case", transformer.ignore_case, (True, False))
    return [word.casefold() for word in words] if transformer.ignore_case else words


def _sentences(transformer: GazetteerFeatures | TriggerFeatures, X: Any) -> Iterator[list[str]]:
    words, _, offsets = read_columns(X, transformer.word_key, ())
    words = _folded(transformer, words)
    return (words[low:high] for low, high in pairwise(offsets))


def _matches(
    words: list[str], index: dict[tuple[str, ...], list[str]]
) -> list[dict[str, list[str]]]:
    tokens: list[dict[str, list[str]]] = [{} for _ in words]
    for start in range(len(words)):
        for end in range(start + 1, len(words) + 1):
            if (names := index.get(tuple(words[start:end]))) is None:
                break
            places = "S" if end == start + 1 else "B" + "I" * (end - start - 2) + "E"
            for name in names:
                for token, place in zip(tokens[start:end], places, strict=True):
                    token[name] = sorted({*token.get(name, ()), place})
    return tokens
