"""What ``emission="auto"`` means: a family chosen by the values, or an error if in doubt."""

from numbers import Real

import numpy as np
from scipy.sparse import issparse

from skseq.corpus import NUMBER, Corpus, Observations, Symbols, Vocabulary

# Up to so many distinct whole numbers can be symbols. A categorical distribution can then take
# any shape over them, so it does little harm if they are really ratings or small counts.
MAX_CODES = 10


def automatic_name(observations: Observations, n_tokens: int) -> str:
    """Name the family for `n_tokens` tokens, of which `observations` show every symbol."""
    values = observations.values
    if isinstance(values, Corpus):
        if values.n_tokens == n_tokens:  # a sample says nothing of how often a key is absent
            refuse_sparse_counts(
                values,
                "Set emission='multinomial' if absent means zero, as for word counts, or "
                "emission='independent' if it means missing",
            )
        return "independent"
    if issparse(values):
        return "multinomial"
    if isinstance(values, Symbols):
        if not all(isinstance(symbol, Real) for symbol in values.symbols):
            return "categorical"
        if any(symbol % 1 for symbol in values.symbols):
            return "gaussian"
        return _name_for_whole_numbers(sorted(map(int, values.symbols)), n_tokens)
    if observations.is_table or values.shape[1] != 1 or (np.floor(values) < values).any():
        return "gaussian"
    return _name_for_whole_numbers(Symbols.from_numbers(values[:, 0]).symbols, n_tokens)


def _name_for_whole_numbers(distinct: list[int], n_tokens: int) -> str:
    """Say whether tokens with these sorted values are symbols or measurements."""
    n_distinct = len(distinct)
    if n_distinct <= 3:
        return "categorical"
    is_consecutive = distinct[-1] - distinct[0] == n_distinct - 1
    if n_distinct <= MAX_CODES and (is_consecutive or n_tokens >= 2 * n_distinct):
        return "categorical"
    has_negatives = distinct[2] < 0  # one or two may be codes for padding or "unknown"
    hardly_repeats = n_tokens >= 100 and n_distinct >= 0.9 * n_tokens
    if has_negatives or hardly_repeats:
        return "gaussian"
    raise ValueError(
        f"X holds {n_distinct:,} distinct whole numbers from {distinct[0]} to {distinct[-1]}, "
        "which may be symbols, counts or measurements. Set emission='categorical' for symbols "
        "such as word ids, emission='poisson' for counts of events, or emission='gaussian' for "
        "measurements"
    )


def refuse_sparse_counts(corpus: Corpus, remedy: str) -> None:
    """Refuse dicts that look like bags of words, whose absent keys would be read as missing."""
    _, marks = corpus.names.keys()
    is_number = (marks == NUMBER)[corpus.ids]
    used_names = corpus.names.take(np.flatnonzero(np.bincount(corpus.ids[is_number])))
    keys = Vocabulary()
    keys.add(used_names)  # a corpus may list a name many times
    n_keys = len(keys)
    if n_keys < 10:
        return
    share_present = is_number.sum() / (n_keys * corpus.n_tokens)
    numbers = corpus.values[is_number] if len(corpus.values) else np.ones(1)
    are_counts = ((numbers > 0) & (numbers == np.floor(numbers))).all()
    if (are_counts and share_present < 0.3) or (n_keys > 100 and share_present < 0.1):
        raise ValueError(
            f"X has {n_keys:,} numeric keys, and most of them are absent from each dict. {remedy}"
        )
