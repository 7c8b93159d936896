"""The best set of spans that do not conflict. This file needs only the standard library."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from heapq import nlargest
from typing import NamedTuple, TypeAlias

# A start, an end and a label.
Mention: TypeAlias = tuple[int, int, str]

# F1 is greatest at a threshold of half its own value, which is lower where spans nest.
_DEFAULT_THRESHOLD, _DEFAULT_NESTED_THRESHOLD = 0.4, 0.3

# So that a span exactly at the threshold is better than none.
_TINY = 1e-10


class _Choice(NamedTuple):
    gain: float
    spans: tuple[Mention, ...]


# The best choice for each set of unique labels that it uses. A set is a mask of bits.
_Table: TypeAlias = dict[int, _Choice]

_NOTHING = _Choice(0.0, ())


def span_gains(
    probabilities: Mapping[Mention, float],
    threshold: float | None,
    best_path: Mapping[Mention, float],
    is_nested: bool,
) -> dict[Mention, float]:
    """Give by how much each span exceeds its threshold, leaving out those below it.

    Without a `threshold`, a span on the best path needs only half of the probability that it had
    there. So a model that is unsure of everything still gives its best answer.
    """
    if threshold is not None:
        return {s: p - threshold + _TINY for s, p in probabilities.items() if p >= threshold}
    default = _DEFAULT_NESTED_THRESHOLD if is_nested else _DEFAULT_THRESHOLD
    gains = {}
    for span, probability in probabilities.items():
        needed = min(best_path.get(span, 1.0) / 2, default)
        if probability > needed:
            gains[span] = probability - needed
    return gains


def select_spans(
    gains: Mapping[Mention, float],
    max_depth: int = 1,
    multilabel: bool = False,
    unique: Collection[str] = (),
) -> list[Mention]:
    """Give the spans with the greatest total gain, exactly, in order of start and end.

    Spans never cross, and nest at most `max_depth` deep. With `multilabel`, two labels on the
    same tokens count as nested. Each label in `unique` occurs at most once.
    """
    spans = sorted(span for span, gain in gains.items() if gain > 0)
    counts = Counter(label for _, _, label in spans if label in unique) if unique else {}
    repeated = [label for label, count in counts.items() if count > 1]
    bits = {label: 1 << i for i, label in enumerate(repeated)}

    selected: list[Mention] = []
    tables = []
    for group in _overlapping_groups(spans):
        if len(group) == 1 and group[0][2] not in bits:
            selected += group
        else:
            tables.append(_solve_group(group, gains, bits, max_depth, multilabel))
    for table, mask in zip(tables, _assign_unique_labels(tables, len(bits)), strict=True):
        selected += table[mask].spans
    return sorted(selected)


def _overlapping_groups(spans: list[Mention]) -> Iterator[list[Mention]]:
    """Cut sorted spans wherever none reaches across."""
    group: list[Mention] = []
    reach = 0
    for span in spans:
        if group and span[0] >= reach:
            yield group
            group = []
        group.append(span)
        reach = max(reach, span[1])
    if group:
        yield group


def _solve_group(
    spans: list[Mention],
    gains: Mapping[Mention, float],
    bits: Mapping[str, int],
    max_depth: int,
    multilabel: bool,
) -> _Table:
    """Schedule the spans, each of which is worth its gain and the best schedule inside it."""

    def contains(outer: Mention, inner: Mention) -> bool:
        if outer[:2] == inner[:2]:
            return multilabel and outer[2] > inner[2]
        return outer[0] <= inner[0] and inner[1] <= outer[1]

    alone = {span: {bits.get(span[2], 0): _Choice(gains[span], (span,))} for span in spans}
    worth = alone
    for _ in range(min(max_depth, len(spans)) - 1):
        worth = {
            span: _join(alone[span], _schedule((s for s in spans if contains(span, s)), worth))
            for span in spans
        }
    return _schedule(spans, worth)


def _schedule(spans: Iterable[Mention], worth: Mapping[Mention, _Table]) -> _Table:
    """Choose disjoint spans, by weighted interval scheduling. best[i] uses only the first i."""
    by_end = sorted(spans, key=lambda span: span[1])
    ends = [end for _, end, _ in by_end]
    best = [{0: _NOTHING}]
    for span in by_end:
        table = dict(best[-1])
        for mask, choice in _join(best[bisect_right(ends, span[0])], worth[span]).items():
            _keep_better(table, mask, choice)
        best.append(table)
    return best[-1]


def _join(first: _Table, second: _Table) -> _Table:
    """Pair the choices that share no unique label."""
    table: _Table = {}
    for mask, choice in first.items():
        for other_mask, other in second.items():
            if not mask & other_mask:
                both = _Choice(choice.gain + other.gain, choice.spans + other.spans)
                _keep_better(table, mask | other_mask, both)
    return table


def _keep_better(table: _Table, mask: int, choice: _Choice) -> None:
    if mask not in table or choice.gain > table[mask].gain:
        table[mask] = choice


class _Bid(NamedTuple):
    """What a group would gain if it were given a set of unique labels."""

    gain_per_label: float
    group: int
    mask: int


def _assign_unique_labels(tables: list[_Table], n_labels: int) -> list[int]:
    """Give each group its set of the unique labels, by branch and bound."""
    bids = _useful_bids(tables, n_labels)
    best_gain, best_masks = 0.0, {}

    def search(bids: list[_Bid], gain: float, masks: dict[int, int]) -> None:
        nonlocal best_gain, best_masks
        if gain > best_gain:
            best_gain, best_masks = gain, masks
        while bids and gain + _upper_bound(bids) > best_gain + 1e-12:
            bid, *bids = bids
            rest = [b for b in bids if b.group != bid.group and not b.mask & bid.mask]
            added = bid.gain_per_label * bid.mask.bit_count()
            search(rest, gain + added, masks | {bid.group: bid.mask})

    search(bids, 0.0, {})
    return [best_masks.get(group, 0) for group in range(len(tables))]


def _useful_bids(tables: list[_Table], n_labels: int) -> list[_Bid]:
    """List the bids that may win, the highest first.

    The other labels occupy fewer than `n_labels` groups, so one of a set's `n_labels` best groups
    is always free. That keeps the search from growing with the text.
    """
    by_mask: dict[int, list[_Bid]] = {}
    for group, table in enumerate(tables):
        for mask, choice in table.items():
            if (gain := choice.gain - table[0].gain) > 0:
                by_mask.setdefault(mask, []).append(_Bid(gain / mask.bit_count(), group, mask))
    best = (bid for bids in by_mask.values() for bid in nlargest(n_labels, bids))
    return sorted(best, reverse=True)


def _upper_bound(bids: list[_Bid]) -> float:
    """Bound the total gain: each label goes to one bid at most, and each group wins one at most."""
    by_label, seen = 0.0, 0
    by_group: dict[int, float] = {}
    for gain_per_label, group, mask in bids:
        by_label += gain_per_label * (mask & ~seen).bit_count()
        seen |= mask
        by_group[group] = max(by_group.get(group, 0.0), gain_per_label * mask.bit_count())
    return min(by_label, sum(by_group.values()))
