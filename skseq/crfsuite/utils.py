"""As ``sklearn_crfsuite.utils``."""

from collections.abc import Iterable
from itertools import chain
from typing import TypeVar

T = TypeVar("T")


def flatten(y: Iterable[Iterable[T]]) -> list[T]:
    """Lay lists end to end."""
    return list(chain.from_iterable(y))
