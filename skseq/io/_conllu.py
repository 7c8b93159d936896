"""CoNLL-U, the format of Universal Dependencies."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from numbers import Integral
from typing import Any

from skseq._files import FilePath, read_lines, write_lines
from skseq._jit import Array
from skseq._typing import LabelsLike, SequencesLike
from skseq._validation import check_option, check_same_lengths, describe, flatten_sequences, locate
from skseq.corpus import Labels, Trees
from skseq.io._collector import SequenceCollector

FIELDS = ("id", "word", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_HEAD_COLUMN = FIELDS.index("head")
_RELATION_COLUMN = FIELDS.index("deprel")

_NOT_A_WORD = re.compile(r"[0-9]+[-.][0-9]+")  # a multiword token or an empty node
_NEW_DOCUMENT = re.compile(r"#\s*newdoc\b")
_WRITABLE = re.compile(r"[^\t\n\r\0]+")
_HEAD = re.compile(r"[0-9]{1,9}")


def read_conllu(
    path: FilePath,
    columns: Sequence[str] = ("word",),
    label: str | None = "upos",
    encoding: str = "utf-8",
    return_groups: bool = False,
) -> tuple[Any, ...]:
    """Read the syntactic words of a CoNLL-U file, without multiword tokens and empty nodes.

    Parameters
    ----------
    path : str or path-like
        Gzipped if its name ends in ``.gz``.
    columns : sequence of str, default=("word",)
        Any of id, word, lemma, upos, xpos, feats, head, deprel, deps and misc. Values are the
        file's strings, ``_`` included.
    label : str or None, default="upos"
        One of those fields, or ``"tree"`` for (head, relation) pairs with 0 the root.
    encoding : str, default="utf-8"
    return_groups : bool, default=False
        Whether to give each sentence's document too, from the ``# newdoc`` comments.

    Returns
    -------
    X : list of lists
        Strings for one column, and dicts for more.
    y : list of lists
        None if `label` is None.
    groups : ndarray of shape (n_sentences,)
        Documents numbered from 0; only if `return_groups`.
    """
    return parse_conllu(read_lines(path, encoding), path, columns, label, return_groups)


def parse_conllu(
    lines: Iterable[tuple[int, str]],
    path: FilePath,
    columns: Sequence[str],
    label: str | None,
    return_groups: bool = False,
) -> tuple[Any, ...]:
    """Parse numbered lines of CoNLL-U, and give what `read_conllu` gives."""
    names = [columns] if isinstance(columns, str) else list(columns)
    for name in names or [""]:  # no column at all is refused too
        check_option("each of columns", name, FIELDS)
    check_option("label", label, (*FIELDS, "tree", None))
    positions = {name: FIELDS.index(name) for name in names}
    collector = SequenceCollector()
    max_head = max_head_line = 0  # in the open sentence
    for number, line in chain(lines, [(0, "")]):  # a last blank line closes the last sentence
        if not line.strip():
            if max_head > collector.position:
                raise ValueError(
                    f"{path}, line {max_head_line}: the head is {max_head}, "
                    f"but the sentence has {collector.position} words"
                )
            max_head = 0
            collector.end_sequence()
        elif line.startswith("#"):
            if _NEW_DOCUMENT.match(line) and collector.position == 0:
                collector.end_document()
        else:
            place = f"{path}, line {number}"
            fields = _word_fields(line, collector.position + 1, place)
            if fields is None:
                continue
            token = {name: fields[i] for name, i in positions.items()}
            value = _parse_label(fields, label, place)
            if label == "tree" and value[0] >= max_head:
                max_head, max_head_line = value[0], number
            collector.add(token if len(names) > 1 else token[names[0]], value)
    return collector.result(label is not None, return_groups)


def write_conllu(
    path: FilePath,
    X: SequencesLike,
    y: LabelsLike | None = None,
    *,
    source: FilePath | None = None,
    label: str = "tree",
    encoding: str = "utf-8",
) -> None:
    """Write sentences as CoNLL-U. A failure leaves what was there.

    Parameters
    ----------
    path : str or path-like
        Gzipped if its name ends in ``.gz``. It may be `source`.
    X : iterable of sentences
        Of words, or of dicts. Keys that are no CoNLL-U column are not written.
    y : iterable of lists, shaped like `X`, optional
    source : str or path-like, optional
        The file that `X` was read from, which must have the same words. Its comments, multiword
        tokens, empty nodes and all columns that `X` and `y` do not give are kept.
    label : str, default="tree"
        The column for `y`, as in `read_conllu`.
    encoding : str, default="utf-8"
    """
    check_option("label", label, (*FIELDS[2:], "tree"))
    items, offsets = flatten_sequences(X, "X", "words")
    tokens = [dict(item) if isinstance(item, Mapping) else {"word": item} for item in items]
    if y is not None:
        encoded = Trees.encode(y).check() if label == "tree" else Labels.encode(y)
        check_same_lengths(offsets, encoded.offsets, "X", "y")
        for token, value in zip(tokens, chain.from_iterable(encoded.to_lists()), strict=True):
            if label == "tree":
                token["head"], token["deprel"] = value
            else:
                token[label] = value
    lengths = offsets[1:] - offsets[:-1]
    if not lengths.all():
        raise ValueError(f"X, sequence {lengths.argmin()}: CoNLL-U cannot hold an empty sentence")
    rows = [_format_columns(token, offsets, t) for t, token in enumerate(tokens)]
    if source is None:
        write_lines(path, _new_lines(rows, offsets), encoding)
    else:
        write_lines(path, _merged_lines(rows, offsets, source, encoding), encoding)


def _format_columns(token: dict[str, object], offsets: Array, t: int) -> dict[str, str]:
    """Give the text of each column that token t has. Only the word is required."""
    row = {name: token[name] for name in FIELDS[1:] if token.get(name) is not None}
    for name, value in ({"word": None} | row).items():
        if not (isinstance(value, str | Integral) and _WRITABLE.fullmatch(str(value))):
            raise ValueError(
                f"{locate(offsets, t)}, column {name!r}: cannot write {describe(value)}. A field "
                "is text or an integer, is not empty, and has no tab or line break"
            )
    return {name: str(value) for name, value in row.items()}


def _new_lines(rows: list[dict[str, str]], offsets: Array) -> Iterator[str]:
    for start, end in pairwise(offsets.tolist()):
        for number, row in enumerate(rows[start:end], 1):
            yield "\t".join([str(number), *(row.get(name, "_") for name in FIELDS[1:])])
        yield ""


def _merged_lines(
    rows: list[dict[str, str]], offsets: Array, source: FilePath, encoding: str
) -> Iterator[str]:
    """Yield the lines of `source`, with the columns that `rows` have replaced."""
    sentence_starts = set(offsets.tolist())
    t = 0  # the next word's index in `rows`
    position = 0  # and in its sentence
    is_blank = True
    for number, line in read_lines(source, encoding):
        place = f"{source}, line {number}"
        is_blank = not line.strip()
        fields = None
        if is_blank:
            position = 0
        elif not line.startswith("#"):
            fields = _word_fields(line, position + 1, place)
        if fields is None:
            yield line
            continue
        if t == len(rows):
            raise ValueError(f"{place}: the source has more words than X")
        if rows[t]["word"] != fields[1] or (t in sentence_starts) != (position == 0):
            raise ValueError(
                f"{place}: word {position + 1} is {fields[1]!r}, but X has "
                f"{rows[t]['word']!r} at {locate(offsets, t)}"
            )
        yield "\t".join(rows[t].get(name, old) for name, old in zip(FIELDS, fields, strict=True))
        t += 1
        position += 1
    if t < len(rows):
        raise ValueError(f"{source} ends before X's {locate(offsets, t)}")
    if not is_blank:  # the last sentence must end in a blank line too
        yield ""


def _word_fields(line: str, expected_id: int, place: str) -> list[str] | None:
    """Split and check a line. A multiword token or an empty node gives None."""
    fields = [field.strip(" ") or field for field in line.strip(" \t").split("\t")]
    if len(fields) != len(FIELDS):
        raise ValueError(f"{place}: CoNLL-U has 10 columns parted by tabs, but found {len(fields)}")
    if _NOT_A_WORD.fullmatch(fields[0]):
        return None
    if fields[0] != str(expected_id):
        hint = ". Is a blank line missing before it?" if fields[0] == "1" else ""
        raise ValueError(f"{place}: expected word number {expected_id}, got {fields[0]!r}{hint}")
    if "" in fields:
        raise ValueError(
            f"{place}: the {FIELDS[fields.index('')]} column is empty; write _ for none"
        )
    return fields


def _parse_label(fields: list[str], label: str | None, place: str) -> Any:
    """Give a word's label: None, the text of one column, or (head, relation)."""
    if label is None:
        return None
    if label != "tree":
        return fields[FIELDS.index(label)]
    head, relation = fields[_HEAD_COLUMN], fields[_RELATION_COLUMN]
    if not _HEAD.fullmatch(head):
        raise ValueError(f"{place}: expected the number of a head, got {head!r}")
    return int(head), relation
