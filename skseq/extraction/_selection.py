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
    """What a group would gain if it were given a set of unique labels, as a mask and as bits."""

    gain: float
    group: int
    mask: int
    bits: tuple[int, ...]


def _assign_unique_labels(tables: list[_Table], n_labels: int) -> list[int]:
    """Give each group its set of the unique labels, by branch and bound."""
    if not n_labels:
        return [0] * len(tables)
    best_gain = 0.0
    best_masks: dict[int, int] = {}

    def search(bids: list[_Bid], gain: float, masks: dict[int, int]) -> None:
        nonlocal best_gain, best_masks
        if gain > best_gain:
            best_gain, best_masks = gain, masks
        # Each label is priced at the most that it gains alone, and the rest of a bid is surplus.
        prices: dict[int, float] = {}
        for bid in bids:
            if len(bid.bits) == 1:
                prices[bid.mask] = max(prices.get(bid.mask, 0.0), bid.gain)
        surplus = {bid: bid.gain - sum(prices.get(bit, 0.0) for bit in bid.bits) for bid in bids}
        bound = gain + min(
            _sum_of_group_maxima((bid.group, bid.gain) for bid in bids),
            _sum_of_group_maxima((bid.group, surplus[bid]) for bid in bids) + sum(prices.values()),
        )
        if not bids or bound <= best_gain + _TINY:
            return
        # Branch on who gets the most valuable label: one of its bidders, or nobody.
        label = max(prices, key=prices.__getitem__) if prices else bids[0].bits[0]
        others = [bid for bid in bids if not bid.mask & label]
        bidders = [bid for bid in bids if bid.mask & label]
        for bid in sorted(bidders, key=lambda bid: (surplus[bid], bid.gain), reverse=True):
            rest = [b for b in others if b.group != bid.group and not b.mask & bid.mask]
            search(rest, gain + bid.gain, masks | {bid.group: bid.mask})
        search(others, gain, masks)

    search(_useful_bids(tables, n_labels), 0.0, {})
    return [best_masks.get(group, 0) for group in range(len(tables))]


def _useful_bids(tables: list[_Table], n_labels: int) -> list[_Bid]:
    """List the bids that may win.

    The other labels occupy fewer than `n_labels` groups, so one of a set's `n_labels` best groups
    is always free. That keeps the search from growing with the text. By the same argument, a bid
    for several labels must beat what each of them can surely gain alone.
    """
    by_mask: dict[int, list[tuple[float, int]]] = {}
    for group, table in enumerate(tables):
        for mask, choice in table.items():
            if (gain := choice.gain - table[0].gain) > 0:
                by_mask.setdefault(mask, []).append((gain, group))
    best = {mask: nlargest(n_labels, offers) for mask, offers in by_mask.items()}
    assured = {mask: offers[-1][0] for mask, offers in best.items() if len(offers) == n_labels}
    bids = []
    for mask, offers in best.items():
        bits = tuple(1 << i for i in range(n_labels) if mask >> i & 1)
        floor = sum(assured.get(bit, 0.0) for bit in bits) if len(bits) > 1 else 0.0
        bids += [_Bid(gain, group, mask, bits) for gain, group in offers if gain > floor]
    return bids


def _sum_of_group_maxima(values: Iterable[tuple[int, float]]) -> float:
    """Bound a sum to which each group gives at most one of its values."""
    maxima: dict[int, float] = {}
    for group, value in values:
        maxima[group] = max(maxima.get(group, 0.0), value)
    return sum(maxima.values())
