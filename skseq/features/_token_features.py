"""The standard features of words in context."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from skseq._jit import Array
from skseq._state import State, StateReader
from skseq._validation import check_number, describe, is_bag, locate
from skseq.corpus import Corpus, merge_tokens, split
from skseq.features._base import SequenceTransformer
from skseq.features._columns import read_columns, to_column
from skseq.features._conjunctions import MAX_REACH, check_conjunctions, expand_conjunctions
from skseq.features._spelling import is_spelling, spell
from skseq.features._templates import Column, Template, apply_templates
from skseq.learn import over_bags


class TokenFeatures(SequenceTransformer):
    """Turn words into features of their spelling and their neighbours, in any language.

    A token is a word, or a dict with a word and further columns such as a POS tag. A feature
    joins *attributes* at offsets from the token: ``lower[-1]|lower[0]:san|juan``.

    ====================  ===========================================  ==========
    attribute             meaning                                      ``McCoy7``
    ====================  ===========================================  ==========
    ``word``              as given                                     ``McCoy7``
    ``lower``             lower-cased, in Unicode's composed form      ``mccoy7``
    ``prefix2``, ...      the first characters of ``lower``            ``mc``
    ``suffix3``, ...      the last characters of ``lower``             ``oy7``
    ``caps``              lower, upper, title, mixed or none           ``title``
    ``pattern``           the characters' classes, runs cut to four    ``XxXxxd``
    ``shape``             the same, runs cut to one                    ``XxXxd``
    ====================  ===========================================  ==========

    The strings of a further column, or from a function, are an attribute of that name. Its other
    values (numbers, bools, lists, vectors) pass through as features of their own token, except
    that the bools of an attribute named in `conjunctions` are read as strings.

    Parameters
    ----------
    window : int, default=2
        How many tokens on each side give features.
    prefixes, suffixes : int, default=4
        The longest affix.
    conjunctions : "auto", None or list of templates, default="auto"
        A template is a list of (attribute, offset) pairs. ``"auto"`` joins neighbouring words,
        shapes and columns. It may also stand in the list, to add templates to those.
    functions : mapping from str to callable, optional
        Functions of a word, each called once for each distinct word.
    columns : list of str, optional
        The further columns to use; by default all.
    word_key : str, default="word"
        Where a dict has its word.

    Attributes
    ----------
    columns_ : list of str
        The further columns that every training token had. `transform` refuses data without them.

    Examples
    --------
    >>> features = TokenFeatures(functions={"length": len}).transform([["San", "Juan"]])
    >>> juan = features[0][1]
    >>> juan["lower[-1]|lower[0]"], juan["shape[0]"], juan["length"]
    ('san|juan', 'Xx', 4.0)
    """

    def __init__(
        self,
        window: int = 2,
        *,
        prefixes: int = 4,
        suffixes: int = 4,
        conjunctions: Any = "auto",
        functions: Mapping[str, Callable[[str], Any]] | None = None,
        columns: Sequence[str] | None = None,
        word_key: str = "word",
    ) -> None:
        self.window = window
        self.prefixes = prefixes
        self.suffixes = suffixes
        self.conjunctions = conjunctions
        self.functions = functions
        self.columns = columns
        self.word_key = word_key

    def fit(self, X: Any, y: Any = None) -> Self:
        """Note the further columns, so that `transform` can tell when one has gone missing.

        Parameters
        ----------
        X : iterable of sequences
        y
            Ignored.

        Returns
        -------
        self
        """
        self.columns_ = [] if is_bag(X) else _complete(self._read(X)[1])
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Corpus:
        """Fit and transform, reading `X` once.

        Parameters
        ----------
        X : iterable of sequences
        y
            Ignored.

        Returns
        -------
        Corpus
        """
        if is_bag(X):
            return self.fit(X).transform(X)
        words, fields, offsets = self._read(X)
        corpus = self._featurise(words, fields, offsets)
        self.columns_ = _complete(fields)
        return corpus

    @over_bags
    def transform(self, X: Any) -> Corpus:
        """Make the features. This needs no fit.

        Parameters
        ----------
        X : iterable of sequences
            A sequence is a list of words, or of dicts that hold a word.

        Returns
        -------
        Corpus
            With the same sequences and tokens.
        """
        words, fields, offsets = self._read(X)
        if words and (
            missing := [key for key in getattr(self, "columns_", ()) if key not in fields]
        ):
            raise ValueError(
                f"every training token had the column {missing[0]!r}, but no token of X has it. "
                "Give tokens in the same form as in fit"
            )
        return self._featurise(words, fields, offsets)

    def __skseq_getstate__(self) -> State | None:
        return {"columns": self.columns_} if hasattr(self, "columns_") else None

    def __skseq_setstate__(self, state: State) -> None:
        self.columns_ = StateReader(state).list_of("columns", str)

    def _read(self, X: Any) -> tuple[list[str], dict[str, list[Any]], Array]:
        self._check_parameters()
        return read_columns(X, self.word_key, self.columns)

    def _featurise(self, words: list[str], further: dict[str, list[Any]], offsets: Array) -> Corpus:
        types, _ = to_column(words)
        fields = dict(further)
        for name, function in (self.functions or {}).items():
            if name in fields:
                raise ValueError(f"{name!r} names both a function and a column of X")
            results = [function(word) for word in types.strings]
            fields[name] = [results[code] for code in types.codes.tolist()]

        asked = expand_conjunctions(self.conjunctions, [], self.window)
        joined = {name for template in asked for name, _ in template}
        columns, passed = {}, {}
        for name, values in fields.items():
            column, rest = to_column(_as_text(name, values, offsets) if name in joined else values)
            if column.strings and is_spelling(name):
                raise ValueError(f"{name!r} is one of TokenFeatures' own attributes; rename yours")
            if column.strings:
                columns[name] = column
            if rest is not None:
                passed[name] = rest

        templates = self._templates(list(columns), [name for name in further if name in columns])
        templates = self._usable(templates, columns, list(fields) if words else None)
        spellings = sorted({name for parts in templates for name, _ in parts} - columns.keys())
        for name, strings in zip(spellings, spell(types.strings, spellings), strict=True):
            columns[name] = Column(strings, types.codes)
        corpus = apply_templates(templates, columns, offsets)
        return merge_tokens([("", corpus), ("", _encoded(passed, offsets))]) if passed else corpus

    def _templates(self, attributes: list[str], further: list[str]) -> list[Template]:
        window = range(-self.window, self.window + 1)
        own, closer = ["word", "pattern"], ["caps"] + ["suffix2"] * (self.suffixes >= 2)
        own += [f"prefix{n + 1}" for n in range(self.prefixes)]
        own += [f"suffix{n + 1}" for n in range(self.suffixes)]
        templates: list[Template] = [(), *(((name, 0),) for name in own)]
        templates += [((name, k),) for name in ("lower", "shape", *attributes) for k in window]
        templates += [((name, k),) for name in closer for k in window if abs(k) <= 1]
        templates += expand_conjunctions(self.conjunctions, further, self.window)
        return list(dict.fromkeys(templates))

    @staticmethod
    def _usable(
        templates: list[Template], columns: dict[str, Column], fields: list[str] | None
    ) -> list[Template]:
        """Drop templates whose columns hold no strings in this batch, and refuse unknown ones."""
        names = {name for template in templates for name, _ in template}
        absent = {name for name in names if name not in columns and not is_spelling(name)}
        if fields is not None and (unknown := absent.difference(fields)):
            raise ValueError(
                f"conjunctions names {min(unknown)!r}, which is no attribute, function or column"
            )
        return [t for t in templates if absent.isdisjoint(dict(t))] if absent else templates

    def _check_parameters(self) -> None:
        for name in ("window", "prefixes", "suffixes"):
            check_number(name, getattr(self, name), 0, integer=True, at_most=MAX_REACH)
        functions = {} if self.functions is None else self.functions
        if not isinstance(functions, Mapping) or not all(
            isinstance(name, str) and callable(function) for name, function in functions.items()
        ):
            raise TypeError(f"functions must map names to functions, got {describe(functions)}")
        keys = () if self.columns is None else self.columns
        if not (isinstance(keys, list | tuple) and all(isinstance(key, str) for key in keys)):
            raise TypeError(f"columns must be None or a list of keys, got {describe(keys)}")
        check_conjunctions(self.conjunctions)


def _complete(fields: dict[str, list[Any]]) -> list[str]:
    return [key for key, values in fields.items() if all(value is not None for value in values)]


def _as_text(name: str, values: list[Any], offsets: Array) -> list[str | None]:
    """Give the values of an attribute that a conjunction names."""
    for t, value in enumerate(values):
        if not isinstance(value, str | bool | np.bool_ | None):
            raise TypeError(
                f"X, {locate(offsets, t)}, key {name!r}: a conjunction joins strings or bools, "
                f"got {describe(value)}"
            )
    return [None if value is None else str(value) for value in values]


def _encoded(fields: dict[str, list[Any]], offsets: Array) -> Corpus:
    tokens = [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]
    return Corpus.from_dicts(split(tokens, offsets))
