"""What a sample of a column's values shows it to be."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise

from skseq.spans._spelling import Spelling

# A column of span labels or running numbers may have this share of typos.
_MAX_STRAY_SHARE = 0.03

_MIN_TOKEN_IDS = 20

_PAIR = re.compile(r"[0-9]+[-_:][0-9.]+")
_INTEGER = re.compile(r"[0-9]{1,18}")
_NUMBER = re.compile(r"[-+]?([0-9]*[.,])?[0-9]+([eE][-+]?[0-9]+)?")


def are_span_labels(values: Sequence[str]) -> bool:
    """Say whether nearly all values are labels such as B-PER and O, and not all bare letters."""
    counts = Counter(values)
    spelling = Spelling.of(counts)
    labels = {value: parts for value in counts if (parts := spelling.parse(value))}
    types = {kind for _, kind in labels.values()}
    shows_scheme = spelling.outside in labels or len(types) < len(labels)
    if (spelling.is_lower or spelling.is_suffix) and not shows_scheme:
        return False  # words such as "e-mail" and "vitamin-B"
    n_stray = len(values) - sum(counts[label] for label in labels)
    return n_stray <= _MAX_STRAY_SHARE * len(values) and any(len(label) > 2 for label in labels)


def are_mostly_placeholders(values: Sequence[str]) -> bool:
    """Say whether most values are the marks that stand for no value."""
    return 2 * sum(value in ("", "_", "-") for value in values) > len(values)


def are_numbers(values: Sequence[str]) -> bool:
    """Say whether all values are decimal numbers."""
    return all(map(_NUMBER.fullmatch, values))


def whole_number(text: str) -> int | None:
    """Read a whole number, also if pandas or a spreadsheet wrote it as 3.0; else give None."""
    number = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else 0.5
    return int(number) if number.is_integer() and number >= 0 else None


def are_running_numbers(values: Sequence[str]) -> bool:
    """Say whether the values count up by one, except where they start again at 0 or 1.

    A few other steps are allowed, since rows may have been removed.
    """
    numbers = [number for number in map(whole_number, values) if number is not None]
    if not numbers or len(values) - len(numbers) > _MAX_STRAY_SHARE * len(values):
        return False
    n_steps = sum(after == before + 1 for before, after in pairwise(numbers))
    starts = [after for before, after in pairwise(numbers) if after <= before]
    if set(starts) - {min(numbers)} or (starts and min(numbers) > 1):
        return False
    if len(numbers) == 1:
        return numbers[0] <= 1
    n_gaps = len(numbers) - 1 - n_steps - len(starts)
    only_repeats = bool(starts) and numbers == sorted(numbers)  # as sentence ids do
    return n_steps > 0 and n_gaps <= 0.2 * n_steps and not only_repeats


def are_token_ids(values: Sequence[str]) -> bool:
    """Say whether many values are pairs of numbers such as 3-12, or offsets, which mostly rise."""
    if len(values) < _MIN_TOKEN_IDS:
        return False
    if all(map(_INTEGER.fullmatch, values)):
        n_rises = sum(after > before for before, after in pairwise(map(int, values)))
        return n_rises > 0.8 * len(values) and len(set(values)) > _MIN_TOKEN_IDS / 2
    return all(map(_PAIR.fullmatch, values))


def are_sentence_ids(values: Sequence[str]) -> bool:
    """Say whether the values are ids that each stand for one run of rows, once or on every row."""
    runs = [value for value, _ in groupby(filter(None, values))]
    if not values[0] or len(runs) == len(values):
        return False
    are_distinct = len(set(runs)) == len(runs)
    if are_distinct and all(re.search("[0-9]", value) for value in runs):
        return True
    # Words never come in long runs. Ids may start again in each document.
    are_long = len(runs) >= 5 and len(values) >= 3 * len(runs)
    return are_long and (are_distinct or are_running_numbers(runs))


def are_whole_sentences(values: Sequence[str]) -> bool:
    """Say whether most values are lists of labels, as in a table with a row for each sentence."""

    def is_list(value: str) -> bool:
        items = re.findall(r"[^\s,'\"\[\]]+", value)
        is_bracketed = value.startswith("[") and value.endswith("]")
        return len(items) > 1 and (is_bracketed or "O" in items or len(items) > 4)

    return 2 * sum(map(is_list, values)) > len(values)
