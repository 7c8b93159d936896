"""As ``sklearn_crfsuite.utils``."""

from collections.abc import Iterable
from itertools import chain
from typing import Any


def flatten(y: Iterable[Iterable[Any]]) -> list[Any]:
    """Lay lists end to end."""
    return list(chain.from_iterable(y))
