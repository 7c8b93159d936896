"""Adding up the statistics of blocks."""

from typing import Any

import numpy as np


def add(total: Any, part: Any) -> Any:
    """Add statistics to a total, perhaps in place; None is nothing.

    They are numbers, arrays, objects with ``+=``, or tuples, lists and dicts of those. An array
    that is shorter than the other is extended with zeros.
    """
    if total is None or part is None:
        return part if total is None else total
    if isinstance(total, tuple | list):
        return getattr(total, "_make", type(total))(map(add, total, part))
    if isinstance(total, dict):
        return {key: add(total.get(key), part.get(key)) for key in total | part}
    if isinstance(total, np.ndarray) and total.ndim:
        size = max(len(total), len(part))
        return pad_rows(total, size) + pad_rows(part, size)
    total += part
    return total


def pad_rows(array: Any, n_rows: int) -> Any:
    """Add rows of zeros, if there are too few."""
    missing = n_rows - len(array)
    return np.pad(array, [(0, missing)] + [(0, 0)] * (array.ndim - 1)) if missing > 0 else array
