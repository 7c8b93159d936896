"""Checks on lists of spans, in tokens or in characters."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from skseq._validation import describe, iter_sequences


def check_span_lists(data: Iterable[object], name: str) -> list[list[tuple[int, int, str]]]:
    """Give each sequence's distinct spans as (start, end, label), sorted. They may overlap."""
    return [
        sorted({_check_span(span, f"{name}, sequence {s}") for span in spans})
        for s, spans in enumerate(iter_sequences(data, name, "spans"))
    ]


def _check_span(span: Any, place: str) -> tuple[int, int, str]:
    is_span = isinstance(span, tuple | list | np.ndarray) and len(span) in (3, 4)
    start, end, label = span[:3] if is_span else (None, None, None)
    if not (isinstance(start, Integral) and isinstance(end, Integral) and isinstance(label, str)):
        raise TypeError(
            f"{place}: a span is (start, end, label), two integers and a string, "
            f"got {describe(span)}"
        )
    if not 0 <= int(start) < int(end):
        raise ValueError(f"{place}: the span {tuple(span[:3])} needs 0 <= start < end")
    return int(start), int(end), str(label)
