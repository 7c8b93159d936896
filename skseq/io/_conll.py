"""CoNLL column files: a token a line, and a blank line between sequences."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from numbers import Real
from typing import Any

from skseq._files import MAX_LINE, FilePath, read_lines, write_lines
from skseq._jit import offsets_of
from skseq._validation import check_same_lengths, describe, iter_sequences
from skseq.corpus import Labels
from skseq.io._collect import Collector

DOCSTART = "-DOCSTART-"

# Not str.split, which would also cut at a no-break space.
FIELD = re.compile(r"[^ \t]+")
_WRITABLE = re.compile(r"[^ \t\r\n\0\ufeff][^ \t\r\n\0]*")


def read_conll(
    path: FilePath,
    columns: Sequence[str | None] | None = None,
    encoding: str = "utf-8",
    return_groups: bool = False,
    lazy: bool = False,
) -> tuple[Any, ...]:
    """Read a file with a token a line, in columns parted by spaces or tabs.

    Blank lines end sequences, and ``-DOCSTART-`` lines start documents. There are no comments,
    since ``#`` is a word. Every row must have the same number of columns.

    Parameters
    ----------
    path : str or path-like
        Gzipped if its name ends in ``.gz``.
    columns : sequence of str or None, optional
        A name for each column: ``"label"`` for the labels, and None to skip one. By default
        the first column is the word and the last is the label.
    encoding : str, default="utf-8"
    return_groups : bool, default=False
        Whether to give each sequence's document too, for `sklearn.model_selection.GroupKFold`.
    lazy : bool, default=False
        Whether `X` and `y` are iterables that read the file again each time, and keep nothing. They
        suit `fit` and `predict`, but not cross-validation.

    Returns
    -------
    X : list of lists
        Words, or with `columns` dicts from the names to strings.
    y : list of lists of str
        None if `columns` has no ``"label"``.
    groups : ndarray of shape (n_sequences,)
        Documents numbered from 0; only if `return_groups`.
    """
    names = None if columns is None else check_columns(columns)
    if names is None and os.fspath(path).lower().removesuffix(".gz").endswith(".conllu"):
        raise ValueError(
            f"{path} is named as CoNLL-U, whose first column is no word; use read_conllu"
        )
    if not lazy:
        return parse_conll(read_lines(path, encoding), path, names, return_groups)
    if return_groups:
        raise ValueError("lazy=True gives no groups")
    os.stat(path)  # so that a missing file says so now
    has_labels = names is None or "label" in names
    return _Lazy(path, encoding, names, 0), _Lazy(path, encoding, names, 1) if has_labels else None


class _Lazy:
    """A file's sequences of tokens, or of labels."""

    def __init__(
        self, path: FilePath, encoding: str, names: list[str | None] | None, side: int
    ) -> None:
        self._path, self._encoding, self._names, self._side = path, encoding, names, side

    def __iter__(self) -> Iterator[list[Any]]:
        rows = _rows(read_lines(self._path, self._encoding), self._path, self._names)
        for is_token, run in groupby(rows, lambda row: isinstance(row, tuple)):
            if is_token:
                yield [row[self._side] for row in run]


def parse_conll(
    lines: Iterable[tuple[int, str]],
    path: FilePath,
    names: list[str | None] | None,
    return_groups: bool = False,
) -> tuple[Any, ...]:
    """Do as `read_conll` for numbered lines."""
    found = Collector()
    for row in _rows(lines, path, names):
        if isinstance(row, tuple):
            found.add(*row)
        elif row == DOCSTART:
            found.end_document()
        else:
            found.end_sequence()
    return found.result(names is None or "label" in names, return_groups)


def _rows(
    lines: Iterable[tuple[int, str]], path: FilePath, names: list[str | None] | None
) -> Iterator[Any]:
    """Yield each line's token and label, or for a break None or `DOCSTART`."""
    width, source = (len(names), "expected") if names else (0, "")
    for number, line in lines:
        fields = FIELD.findall(line)
        if not fields or (len(fields) == 1 and fields[0].isspace() and width != 1):
            yield None
            continue
        if fields[0] == DOCSTART:
            yield DOCSTART
            continue
        if not width:
            width, source = len(fields), f"line {number} has"
            if width == 1:
                raise ValueError(
                    f"{path}, line {number}: expected a word and a label parted by spaces or tabs, "
                    f"got {describe(line)}. For words without labels, pass columns=['word']"
                )
        if len(fields) != width:
            hint = ". Spaces part columns, as tabs do" * ("\t" in line and len(fields) > width)
            hint = ". If this is CoNLL-U, use read_conllu" if 10 in (width, len(fields)) else hint
            raise ValueError(
                f"{path}, line {number}: found {len(fields)} columns in {line[:80]!r}, "
                f"but {source} {width}{hint}"
            )
        if names is None:
            yield fields[0], fields[-1]
        else:
            token = dict(zip(names, fields, strict=True))
            token.pop(None, None)
            yield token, token.pop("label", None)


def write_conll(
    path: FilePath,
    X: Any,
    y: Any = None,
    columns: Sequence[str] | None = None,
    encoding: str = "utf-8",
    groups: Any = None,
) -> None:
    """Write sequences as tab-separated columns that `read_conll` reads back.

    What the format cannot hold is refused, and an existing file is then left as it was: an empty
    sequence, or a field that is empty or holds a space, tab or line break.

    Parameters
    ----------
    path : str or path-like
        Gzipped if its name ends in ``.gz``.
    X : iterable of sequences
        Of words, or of dicts from column names to strings or numbers.
    y : iterable of label lists, optional
        Integers, like other numbers, are read back as strings.
    columns : sequence of str, optional
        The keys to write, with ``"label"`` for `y`. By default the word, the other keys and `y`.
    encoding : str, default="utf-8"
    groups : array-like of shape (n_sequences,), optional
        A ``-DOCSTART-`` line is written wherever this changes.
    """
    sequences = [
        [dict(token) if isinstance(token, Mapping) else {"word": token} for token in sequence]
        for sequence in iter_sequences(X)
    ]
    tokens = list(chain.from_iterable(sequences))
    if y is not None:
        labels = Labels.encode(y)
        check_same_lengths(offsets_of([len(s) for s in sequences]), labels.offsets, "X", "y")
        for token, label in zip(tokens, labels.classes[labels.codes].tolist(), strict=True):
            if "label" in token:
                raise ValueError("the tokens of X have the key 'label', which is the column for y")
            token["label"] = label
    if columns is None:
        names: list[Any] = list(dict.fromkeys(chain.from_iterable(tokens)))
        names.sort(key=lambda name: (name != "word", name == "label"))  # as read_conll expects
    elif "label" not in (names := check_columns(columns)) and y is not None:
        raise ValueError("columns must say where y goes, with 'label'")
    documents = [None] * len(sequences) if groups is None else list(groups)
    if len(documents) != len(sequences):
        raise ValueError(f"X has {len(sequences)} sequences but groups has {len(documents)}")
    write_lines(path, _lines(sequences, names, documents, encoding), encoding)


def _lines(
    sequences: list[list[dict[str, Any]]], names: list[Any], documents: list[Any], encoding: str
) -> Iterator[str]:
    for s, sequence in enumerate(sequences):
        if not sequence:
            raise ValueError(f"X, sequence {s}: a column file cannot hold an empty sequence")
        if documents[s] != (documents[s - 1] if s else None):
            yield from ("\t".join([DOCSTART] + ["O"] * (len(names) - 1)), "")
        for t, token in enumerate(sequence):
            fields = ["_" if name is None else _field(token.get(name), encoding) for name in names]
            if None in fields or fields[0] == DOCSTART:
                name = names[fields.index(None) if None in fields else 0]
                raise ValueError(
                    f"sequence {s}, token {t}, column {name!r}: cannot write "
                    f"{describe(token.get(name))}. A field is {encoding} text or a number, is not "
                    f"empty or {DOCSTART}, and has no space, tab or line break"
                )
            if len(line := "\t".join(filter(None, fields))) >= MAX_LINE:
                raise ValueError(f"sequence {s}, token {t}: longer than {MAX_LINE:,} characters")
            yield line
        yield ""


def _field(value: Any, encoding: str) -> str | None:
    """Give the text for a value, or None if it would not be read back."""
    if not isinstance(value, str | Real):
        return None
    text = str(value)
    encodable = text.encode(encoding, "replace").decode(encoding) == text
    return text if encodable and _WRITABLE.fullmatch(text) else None


def check_columns(columns: Any) -> list[str | None]:
    names = [columns] if isinstance(columns, str) else list(columns)
    named = [name for name in names if name is not None]
    if (
        not all(isinstance(name, str) for name in named)
        or len(set(named)) < len(named)
        or not set(named) - {"label"}
    ):
        raise ValueError(
            "columns must be distinct names or None, such as ('word', None, 'label'), "
            f"got {columns!r}"
        )
    return names
