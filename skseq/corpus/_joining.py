"""Joining corpora: end to end, or token by token."""

from collections.abc import Sequence

import numpy as np

from skseq._jit import offsets_of
from skseq._validation import check_same_lengths
from skseq.corpus._corpus import Corpus, assemble
from skseq.corpus._encode import Vectors, concatenate_values
from skseq.corpus._names import Names, to_bytes


def concatenate(parts: Sequence[Corpus]) -> Corpus:
    """Lay corpora whose ids mean the same end to end, with the first one's names."""
    firsts, vectors = offsets_of([part.n_tokens for part in parts]), {}
    for key in dict.fromkeys(key for part in parts for key in part.vectors):
        found = [
            (p.vectors[key], t) for p, t in zip(parts, firsts, strict=False) if key in p.vectors
        ]
        if len({own.rows.shape[1] for own, _ in found}) > 1:
            raise ValueError(f"X, key {key!r}: the vectors differ in length")
        tokens = np.concatenate([own.tokens + first for own, first in found])
        vectors[key] = Vectors(tokens, np.concatenate([own.rows for own, _ in found]))
    values = concatenate_values([part.values for part in parts], [len(part.ids) for part in parts])
    token_offsets, offsets = (
        offsets_of(np.concatenate([np.diff(getattr(part, name)) for part in parts]))
        for name in ("token_offsets", "offsets")
    )
    ids = np.concatenate([part.ids for part in parts])
    return assemble(parts[0].names, ids, values, token_offsets, offsets, vectors)


def merge_tokens(parts: Sequence[tuple[str, Corpus]]) -> Corpus:
    """Give each token its features from every part, with the part's prefix before their keys."""
    first = parts[0][1]
    for prefix, part in parts:
        check_same_lengths(first.offsets, part.offsets, repr(parts[0][0]), repr(prefix))
    names = [part.names.prefixed(to_bytes(prefix)) for prefix, part in parts]
    token_offsets = np.sum([part.token_offsets for _, part in parts], axis=0)
    ids = np.empty(token_offsets[-1], np.int32)
    values = np.ones(len(ids) * any(len(part.values) for _, part in parts))
    filled, n_names = token_offsets[:-1].copy(), 0
    vectors: dict[str, Vectors] = {}
    for prefix, part in parts:
        sizes = np.diff(part.token_offsets)
        places = np.repeat(filled - part.token_offsets[:-1], sizes) + np.arange(len(part.ids))
        ids[places] = part.ids + n_names
        if len(part.values):
            values[places] = part.values
        filled += sizes
        n_names += len(part.names)
        for key, rows in part.vectors.items():
            if vectors.setdefault(prefix + key, rows) is not rows:
                raise ValueError(f"two sources give a vector under the key {prefix + key!r}")
    return assemble(Names.concatenate(names), ids, values, token_offsets, first.offsets, vectors)
