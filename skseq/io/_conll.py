"""CoNLL column files: a token a line, and a blank line between sequences."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from numbers import Real
from typing import Any

from skseq._files import MAX_LINE, FilePath, read_lines, write_lines
from skseq._jit import offsets_of
from skseq._typing import LabelsLike, SequencesLike
from skseq._validation import check_same_lengths, describe, iter_sequences
from skseq.corpus import Labels
from skseq.io._collector import SequenceCollector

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
    """Read a file with a token a line, in columns separated by spaces or tabs.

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
    names = None if columns is None else _check_columns(columns)
    if names is None and os.fspath(path).lower().removesuffix(".gz").endswith(".conllu"):
        raise ValueError(
            f"{path} is named as CoNLL-U, whose first column is no word; use read_conllu"
        )
    if not lazy:
        return parse_conll(read_lines(path, encoding), path, names, return_groups)
    if return_groups:
        raise ValueError("lazy=True gives no groups")
    os.stat(path)  # so that a missing file says so now
    X = _LazySequences(path, encoding, names, gives_labels=False)
    y = _LazySequences(path, encoding, names, gives_labels=True)
    has_labels = names is None or "label" in names
    return X, y if has_labels else None


class _LazySequences:
    """A file's sequences of tokens, or of labels, which are read afresh for each iteration."""

    def __init__(
        self, path: FilePath, encoding: str, names: list[str | None] | None, gives_labels: bool
    ) -> None:
        self._path = path
        self._encoding = encoding
        self._names = names
        self._gives_labels = gives_labels

    def __iter__(self) -> Iterator[list[object]]:
        rows = _parse_rows(read_lines(self._path, self._encoding), self._path, self._names)
        for is_token, run in groupby(rows, lambda row: isinstance(row, tuple)):
            if is_token:
                yield [label if self._gives_labels else token for token, label in run]


def parse_conll(
    lines: Iterable[tuple[int, str]],
    path: FilePath,
    names: list[str | None] | None,
    return_groups: bool = False,
) -> tuple[Any, ...]:
    """Parse numbered lines of a column file, and give what `read_conll` gives."""
    collector = SequenceCollector()
    for row in _parse_rows(lines, path, names):
        if isinstance(row, tuple):
            collector.add(*row)
        elif row == DOCSTART:
            collector.end_document()
        else:
            collector.end_sequence()
    return collector.result(names is None or "label" in names, return_groups)


def _parse_rows(
    lines: Iterable[tuple[int, str]], path: FilePath, names: list[str | None] | None
) -> Iterator[Any]:
    """Yield each line's token and label, or for a break None or `DOCSTART`."""
    width = len(names) if names else 0  # 0 until the first row shows it
    width_source = "expected"
    for number, line in lines:
        fields = FIELD.findall(line)
        if not fields or (len(fields) == 1 and fields[0].isspace() and width != 1):
            yield None
            continue
        if fields[0] == DOCSTART:
            yield DOCSTART
            continue
        if not width:
            width = len(fields)
            width_source = f"line {number} has"
            if width == 1:
                raise ValueError(
                    f"{path}, line {number}: expected a word and a label parted by spaces or tabs, "
                    f"got {describe(line)}. For words without labels, pass columns=['word']"
                )
        if len(fields) != width:
            hint = ""
            if 10 in (width, len(fields)):
                hint = ". If this is CoNLL-U, use read_conllu"
            elif "\t" in line and len(fields) > width:
                hint = ". Spaces part columns, as tabs do"
            raise ValueError(
                f"{path}, line {number}: found {len(fields)} columns in {line[:80]!r}, "
                f"but {width_source} {width}{hint}"
            )
        if names is None:
            yield fields[0], fields[-1]
        else:
            token = dict(zip(names, fields, strict=True))
            token.pop(None, None)
            yield token, token.pop("label", None)


def write_conll(
    path: FilePath,
    X: SequencesLike,
    y: LabelsLike | None = None,
    columns: Sequence[str] | None = None,
    encoding: str = "utf-8",
    groups: Iterable[object] | None = None,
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
    else:
        names = _check_columns(columns)
        if y is not None and "label" not in names:
            raise ValueError("columns must say where y goes, with 'label'")
    documents = [None] * len(sequences) if groups is None else list(groups)
    if len(documents) != len(sequences):
        raise ValueError(f"X has {len(sequences)} sequences but groups has {len(documents)}")
    write_lines(path, _format_lines(sequences, names, documents, encoding), encoding)


def _format_lines(
    sequences: list[list[dict[str, object]]],
    names: Sequence[Any],
    documents: Sequence[object],
    encoding: str,
) -> Iterator[str]:
    for s, sequence in enumerate(sequences):
        if not sequence:
            raise ValueError(f"X, sequence {s}: a column file cannot hold an empty sequence")
        previous_document = documents[s - 1] if s else None
        if documents[s] != previous_document:
            yield "\t".join([DOCSTART] + ["O"] * (len(names) - 1))
            yield ""
        for t, token in enumerate(sequence):
            fields = [
                "_" if name is None else _format_field(token.get(name), encoding) for name in names
            ]
            if None in fields or fields[0] == DOCSTART:
                name = names[fields.index(None) if None in fields else 0]
                raise ValueError(
                    f"sequence {s}, token {t}, column {name!r}: cannot write "
                    f"{describe(token.get(name))}. A field is {encoding} text or a number, is not "
                    f"empty or {DOCSTART}, and has no space, tab or line break"
                )
            line = "\t".join(filter(None, fields))
            if len(line) >= MAX_LINE:
                raise ValueError(f"sequence {s}, token {t}: longer than {MAX_LINE:,} characters")
            yield line
        yield ""


def _format_field(value: object, encoding: str) -> str | None:
    """Give the text for a value, or None if it would not be read back."""
    if not isinstance(value, str | Real):
        return None
    text = str(value)
    encodable = text.encode(encoding, "replace").decode(encoding) == text
    return text if encodable and _WRITABLE.fullmatch(text) else None


def _check_columns(columns: Iterable[str | None]) -> list[str | None]:
    """Check the argument `columns`, and give it as a list."""
    names: list[str | None] = [columns] if isinstance(columns, str) else list(columns)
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
