"""Answers for the sequences of a Dask bag."""

import functools
from copy import deepcopy
from typing import Any

import numpy as np

from skseq._calls import Method
from skseq._validation import is_bag
from skseq.learn._shards import Held, call_on


def over_bags(method: Method) -> Method:
    """Let a method that answers for each sequence of `X` give a lazy bag for a bag."""

    @functools.wraps(method)
    def wrapper(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if not is_bag(X):
            return method(self, X, *arguments, **options)
        import dask

        if not all(own is None or np.isscalar(own) for own in (*arguments, *options.values())):
            raise TypeError(f"{method.__name__} takes no further data beside a Dask bag")
        method(self, [], *arguments, **options)  # so that a mistake shows now
        question = deepcopy(self), method.__name__, arguments, options
        request = dask.delayed(Held((_answer, question)), traverse=False)
        parts = enumerate(X.to_delayed(optimize_graph=False))
        return dask.bag.from_delayed([dask.delayed(_ask)(k, own, request) for k, own in parts])

    return wrapper  # type: ignore[return-value]


def _ask(k: int, part: Any, request: Held) -> Any:
    return call_on(k, Held(part), request).value


def _answer(part: Any, model: Any, name: str, arguments: Any, options: Any) -> Any:
    found = getattr(model, name)(part, *arguments, **options)
    return list(found) if isinstance(found, np.ndarray) else found
