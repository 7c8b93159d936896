"""What the displays share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

# For users' text, which matplotlib would otherwise read as TeX between dollar signs.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}

# Colours that stay apart under colour blindness (Okabe and Ito).
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#999999")

# The most labels, words or variables along one side of a picture.
MAX_SHOWN = 1_000


class Display(ABC):
    """Base class of the pictures. `from_estimator` builds and draws one, and `plot` draws it again.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    """

    def plot(self, ax: Any = None) -> Self:
        """Draw the picture.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default those of a new figure, of a size that suits it.

        Returns
        -------
        self
        """
        try:
            from matplotlib import pyplot
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                'pictures need the extra "plot", or run: pip install matplotlib', name="matplotlib"
            ) from error
        if ax is None:
            size = [min(max(own, 2.0), 40.0) for own in self._size()]
            ax = pyplot.subplots(figsize=size, layout="constrained")[1]
        self._draw(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _size(self) -> tuple[float, float]:
        return 6.0, 3.2

    @abstractmethod
    def _draw(self, ax: Any) -> None: ...


def last_step(estimator: Any, *needs: str) -> Any:
    """Give the model inside a search or a Pipeline, which must be fitted and have an attribute."""
    return through(estimator, None, *needs)[0]


def through(estimator: Any, X: Any, *needs: str) -> tuple[Any, Any]:
    """Give that model, and `X` as it would see it."""
    while isinstance(estimator := _unwrapped(estimator), Pipeline):
        X = estimator[:-1].transform(X) if X is not None and len(estimator) > 1 else X
        estimator = estimator[-1]
    estimator = getattr(estimator, "model_", None) or estimator
    for name in needs:
        if getattr(estimator, name, None) is None:
            raise ValueError(
                f"this picture needs a fitted model with {name}, "
                f"which {type(estimator).__name__} lacks"
            )
    return estimator, X


def _unwrapped(estimator: Any) -> Any:
    estimator = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
    return getattr(estimator, "best_estimator_", estimator)


def shortened(names: list[str], most: int) -> list[str]:
    """Cut long texts, which would squeeze the picture."""
    return [own if len(own) <= most else f"{own[: most - 1]}…" for own in names]


def names_of(items: Any) -> list[str]:
    """Give the text for some labels or tokens. A dict shows its word, or else its position."""
    if isinstance(items, str):
        raise TypeError("expected a list of tokens, got one string; split it first")
    shown = (
        own.get("word", t) if isinstance(own, Mapping) else t if _is_features(own) else own
        for t, own in enumerate(items)
    )
    names = [f"{own:.4g}" if isinstance(own, float | np.floating) else str(own) for own in shown]
    if not 0 < len(names) <= MAX_SHOWN:
        raise ValueError(f"a picture takes from 1 to {MAX_SHOWN:,} items, got {len(names):,}")
    return names


def _is_features(token: Any) -> bool:
    return isinstance(token, list) or bool(getattr(token, "ndim", 0))
