"""Numbers read as categories."""

from typing import Any

import numpy as np

from skseq._jit import Array, offsets_of
from skseq.corpus._corpus import Corpus, assemble
from skseq.corpus._names import NUMBER, STRING, Names
from skseq.corpus._tokens import mark


def as_categories(values: Corpus | Array) -> Corpus:
    """Turn every number into a string, with each value of a vector or row under its own key."""
    corpus = values if isinstance(values, Corpus) else Corpus.from_dicts([values])
    keys, marks = corpus.names.keys()
    numeric = np.flatnonzero(marks[corpus.ids] == NUMBER)
    if not (len(numeric) or corpus.vectors):
        return corpus
    tokens = np.repeat(np.arange(corpus.n_tokens), np.diff(corpus.token_offsets))
    numbers = corpus.values[numeric] if len(corpus.values) else np.ones(len(numeric))
    entries = [(tokens[numeric], corpus.ids[numeric], numbers)]
    for key, (owners, rows) in corpus.vectors.items():
        own = len(keys) + np.arange(rows.shape[1])
        entries.append((np.repeat(owners, len(own)), np.tile(own, len(rows)), rows.ravel()))
        keys = Names.concatenate([keys, Names.from_strings([f"{key}[{i}]" for i in own - own[0]])])
    owners, key_ids, numbers = map(np.concatenate, zip(*entries, strict=True))
    distinct, codes = np.unique(numbers, return_inverse=True)
    present = ~np.isnan(numbers)
    pairs, ids = np.unique(
        (key_ids.astype(np.int64) * len(distinct) + codes)[present], return_inverse=True
    )
    texts = Names.pack(mark("", STRING, category_text(x)) for x in distinct.tolist())
    pieces = np.column_stack(np.divmod(pairs, max(len(distinct), 1))) + np.array([0, len(keys)])
    names = Names.concatenate([corpus.names, Names.concatenate([keys, texts]).join(pieces)])

    owners = np.append(np.delete(tokens, numeric), owners[present])
    ids = np.append(np.delete(corpus.ids, numeric), ids + len(corpus.names))
    bounds = offsets_of(np.bincount(owners, minlength=corpus.n_tokens))
    return assemble(
        names, ids[np.argsort(owners, kind="stable")], np.empty(0), bounds, corpus.offsets, {}
    )


def category_text(value: Any) -> str:
    """Name a category. A column of integers or bools turns to floats when one is missing."""
    is_whole = isinstance(value, bool) or (isinstance(value, float) and value.is_integer())
    return str(int(value) if is_whole else value)
