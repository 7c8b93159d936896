"""CoNLL-U, the format of Universal Dependencies."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

from skseq._files import FilePath, read_lines
from skseq.corpus import check_option
from skseq.io._collect import Collector

FIELDS = ("id", "word", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")

_NOT_A_WORD = re.compile(r"[0-9]+[-.][0-9]+")  # a multiword token or an empty node
_NEW_DOCUMENT = re.compile(r"#\s*newdoc\b")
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
    names = [columns] if isinstance(columns, str) else list(columns)
    for name in names or [""]:
        check_option("each of columns", name, FIELDS)
    check_option("label", label, (*FIELDS, "tree", None))
    places = {name: FIELDS.index(name) for name in names}
    found = Collector()
    furthest = (0, 0)  # the open sentence's highest head, and its line
    for number, line in chain(read_lines(path, encoding), [(0, "")]):
        if not line.strip():
            if furthest[0] > found.position:
                raise ValueError(
                    f"{path}, line {furthest[1]}: the head is {furthest[0]}, "
                    f"but the sentence has {found.position} words"
                )
            furthest = (0, 0)
            found.end_sequence()
        elif line.startswith("#"):
            if _NEW_DOCUMENT.match(line) and found.position == 0:
                found.end_document()
        elif fields := _word_fields(line, found.position + 1, f"{path}, line {number}"):
            token = {name: fields[place] for name, place in places.items()}
            value = _label(fields, label, f"{path}, line {number}")
            furthest = max(furthest, (value[0], number)) if label == "tree" else furthest
            found.add(token if len(names) > 1 else token[names[0]], value)
    return found.result(label is not None, return_groups)


def _word_fields(line: str, expected_id: int, place: str) -> list[str] | None:
    fields = [field.strip(" ") or field for field in line.strip(" \t").split("\t")]
    if len(fields) != len(FIELDS):
        raise ValueError(f"{place}: CoNLL-U has 10 columns parted by tabs, but found {len(fields)}")
    if _NOT_A_WORD.fullmatch(fields[0]):
        return None
    if fields[0] != str(expected_id):
        hint = ". Is a blank line missing before it?" * (fields[0] == "1")
        raise ValueError(f"{place}: expected word number {expected_id}, got {fields[0]!r}{hint}")
    if "" in fields:
        raise ValueError(
            f"{place}: the {FIELDS[fields.index('')]} column is empty; write _ for none"
        )
    return fields


def _label(fields: list[str], label: str | None, place: str) -> Any:
    if label != "tree":
        return label and fields[FIELDS.index(label)]
    head, relation = fields[6:8]
    if not _HEAD.fullmatch(head):
        raise ValueError(f"{place}: expected the number of a head, got {head!r}")
    return int(head), relation
