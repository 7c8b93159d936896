"""Adding up the statistics of blocks."""

from typing import Any

import numpy as np

from skseq._jit import Array


def add(total: Any, part: Any) -> Any:
    """Add statistics to a total, perhaps in place; None is nothing.

    They are numbers, arrays, objects with ``+=``, or tuples, lists and dicts of those. An array
    that is shorter than the other is extended with zeros.
    """
    if total is None:
        return part
    if part is None:
        return total
    if isinstance(total, tuple | list):
        sums = map(add, total, part)
        is_named_tuple = hasattr(total, "_fields")
        return type(total)(*sums) if is_named_tuple else type(total)(sums)
    if isinstance(total, dict):
        return {key: add(total.get(key), part.get(key)) for key in total | part}
    if isinstance(total, np.ndarray) and total.ndim:
        size = max(len(total), len(part))
        return pad_rows(total, size) + pad_rows(part, size)
    total += part
    return total


def pad_rows(array: Array, n_rows: int) -> Array:
    """Add rows of zeros, if there are too few."""
    missing = n_rows - len(array)
    if missing <= 0:
        return array
    return np.pad(array, [(0, missing)] + [(0, 0)] * (array.ndim - 1))
