"""Numbers read as categories."""

import numpy as np

from skseq._jit import Array, offsets_of
from skseq.corpus._corpus import Corpus, assemble
from skseq.corpus._names import NUMBER, STRING, Names
from skseq.corpus._symbols import category_text
from skseq.corpus._tokens import mark


def as_categories(values: Corpus | Array) -> Corpus:
    """Turn every number into a string, with each value of a vector or row under its own key."""
    corpus = values if isinstance(values, Corpus) else Corpus.from_dicts([values])
    keys, marks = corpus.names.keys()
    is_number = marks[corpus.ids] == NUMBER
    if not (is_number.any() or corpus.vectors):
        return corpus
    entry_tokens = np.repeat(np.arange(corpus.n_tokens), np.diff(corpus.token_offsets))

    # Gather each number with its token and its key, from the sparse entries and the vectors.
    token_parts = [entry_tokens[is_number]]
    key_parts = [corpus.ids[is_number]]
    number_parts = [corpus.values[is_number] if len(corpus.values) else np.ones(is_number.sum())]
    for key, (tokens, rows) in corpus.vectors.items():
        width = rows.shape[1]
        token_parts.append(np.repeat(tokens, width))
        key_parts.append(np.tile(len(keys) + np.arange(width), len(rows)))
        number_parts.append(rows.ravel())
        keys = Names.concatenate([keys, Names.from_strings([f"{key}[{i}]" for i in range(width)])])
    numbers = np.concatenate(number_parts)
    is_present = ~np.isnan(numbers)
    names, ids = _name_categories(keys, np.concatenate(key_parts)[is_present], numbers[is_present])

    tokens = np.append(entry_tokens[~is_number], np.concatenate(token_parts)[is_present])
    ids = np.append(corpus.ids[~is_number], ids + len(corpus.names))
    return assemble(
        names=Names.concatenate([corpus.names, names]),
        ids=ids[np.argsort(tokens, kind="stable")],
        values=np.empty(0),
        token_offsets=offsets_of(np.bincount(tokens, minlength=corpus.n_tokens)),
        offsets=corpus.offsets,
        vectors={},
    )


def _name_categories(keys: Names, key_ids: Array, numbers: Array) -> tuple[Names, Array]:
    """Give a marked name to each distinct pair of a key and a number, and each pair's index."""
    distinct, codes = np.unique(numbers, return_inverse=True)
    pairs, ids = np.unique(key_ids.astype(np.int64) * len(distinct) + codes, return_inverse=True)
    pair_keys, pair_codes = np.divmod(pairs, max(len(distinct), 1))
    texts = Names.pack(mark("", STRING, category_text(number)) for number in distinct.tolist())
    pieces = np.column_stack([pair_keys, len(keys) + pair_codes])
    return Names.concatenate([keys, texts]).join(pieces), ids
