"""A guard against scikit-learn's ``cross_val_predict(method="predict_proba")``.

That function takes label lists of one length for a multi-output `y`, and numbers the labels of each
position separately, so the tagger learns the wrong labels. It then fails by itself, unless the
number of classes that the tagger found equals that length. `fit` cannot tell those numbers from
real labels. So the refusal comes at the last step, where the folds' probabilities are joined.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

from skseq._jit import Array


class SquareProbabilities(np.ndarray):
    """A result of `predict_proba` that cannot be concatenated with only others of its kind."""

    def __array_function__(
        self,
        func: Callable[..., Any],
        types: Iterable[type],
        args: Iterable[Any],
        kwargs: Mapping[str, Any],
    ) -> Any:
        parts: Collection[object] = next(iter(args), ())
        if func is np.concatenate and all(isinstance(part, SquareProbabilities) for part in parts):
            raise ValueError(
                "scikit-learn's cross_val_predict numbers the labels of each position separately, "
                "so its probabilities for sequences would be wrong. Use "
                "skseq.model_selection.cross_val_predict_proba. If you are joining results of "
                "predict_proba yourself, pass each through np.asarray first"
            )
        return super().__array_function__(func, types, args, kwargs)


def guard_fold_probabilities(tables: Array, classes: Array) -> Array:
    """Mark the sequences' probabilities if the classes are 0 to n - 1, and all lengths are n."""
    n = len(classes)
    is_numbered = classes.dtype != object and classes[0] == 0 and classes[-1] == n - 1
    if is_numbered and len(tables) and all(len(table) == n for table in tables):
        return tables.view(SquareProbabilities)
    return tables
