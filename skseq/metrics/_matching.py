"""Lists of spans as the input of metrics, and which true and predicted spans go together."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import maximum_bipartite_matching

from skseq._typing import LabelNamesLike
from skseq._validation import iter_sequences
from skseq.corpus import Labels
from skseq.spans import check_span_lists, labels_to_spans

# (start, end, label)
Triple = tuple[int, int, str]


def as_lists(y: Any, name: str) -> Any:
    """Read `y` once, since it may be a generator, so that `holds_spans` can look at it."""
    return y if isinstance(y, Labels) else list(iter_sequences(y, name, "labels"))


def holds_spans(y: Any) -> bool:
    """Say whether the first item of any sequence is a span, rather than a label."""
    if isinstance(y, Labels):
        return False
    first = next((sequence[0] for sequence in y if len(sequence)), None)
    return isinstance(first, tuple | list | np.ndarray) and len(first) in (3, 4)


def to_span_lists(
    y_true: Any, y_pred: Any, strict: bool, scheme: str | None, label_names: LabelNamesLike
) -> tuple[list[list[Triple]], list[list[Triple]]]:
    """Give each sequence's true and predicted spans. Either side may be given as labels."""
    if len(y_true) != len(y_pred):
        raise ValueError(f"y_true has {len(y_true)} sequences, but y_pred has {len(y_pred)}")

    def convert(y: Any, name: str) -> list[list[Triple]]:
        if not holds_spans(y):
            y = [labels_to_spans(labels, strict, scheme, label_names=label_names) for labels in y]
        return check_span_lists(y, name)

    return convert(y_true, "y_true"), convert(y_pred, "y_pred")


def overlapping_pairs(
    true: Sequence[Triple], predicted: Sequence[Triple]
) -> Iterator[tuple[int, int]]:
    """Yield the indices of each true and predicted span that overlap. Both are sorted by start."""
    started: list[int] = []  # predicted spans that may reach the present true span or a later one
    n_started = 0
    for t, (start, end, _) in enumerate(true):
        while n_started < len(predicted) and predicted[n_started][0] < end:
            started.append(n_started)
            n_started += 1
        started = [p for p in started if predicted[p][1] > start]
        yield from ((t, p) for p in started if predicted[p][0] < end)


def matched_spans(
    true: Sequence[Triple], predicted: Sequence[Triple], match: str
) -> Iterable[Triple]:
    """Give the true spans that are matched, each by a predicted span of its own."""
    if match == "exact":
        return sorted(set(true) & set(predicted))
    pairs = [(t, p) for t, p in overlapping_pairs(true, predicted) if true[t][2] == predicted[p][2]]
    rows, columns = [t for t, _ in pairs], [p for _, p in pairs]
    if len(set(rows)) == len(set(columns)) == len(pairs):  # no span has two candidates
        return [true[t] for t in rows]
    graph = csr_matrix((np.ones(len(pairs)), (rows, columns)), (len(true), len(predicted)))
    partners = maximum_bipartite_matching(graph, perm_type="column")
    return [true[t] for t in np.flatnonzero(partners >= 0)]
