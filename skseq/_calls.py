"""Guarantees for public calls: a failed fit changes nothing, and warnings point at the caller."""

import functools
import sys
import warnings
from collections.abc import Callable
from typing import TypeVar

Method = TypeVar("Method", bound=Callable[..., object])


def atomic(method: Method) -> Method:
    """Restore an object's attributes if the method fails or is interrupted.

    The copy is shallow, so the method must rebind attributes and never mutate them in place.
    """

    @functools.wraps(method)
    def wrapper(self: object, *args: object, **kwargs: object) -> object:
        before = dict(vars(self))
        try:
            return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return wrapper  # type: ignore[return-value]


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the nearest caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("skseq."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
