"""Pictures along iterations or time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from skseq._jit import Array
from skseq.plot._base import COLOURS, LITERAL_TEXT, Display, final_step, final_step_and_input

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class LossCurveDisplay(Display):
    """The loss after each iteration, with any held-out scores on an axis of their own.

    Parameters
    ----------
    losses : array-like of shape (n_iter,)
    validation_scores : array-like of shape (n_iter,), optional
    """

    def __init__(
        self, losses: ArrayLike, validation_scores: Sequence[float] | Array | None = None
    ) -> None:
        self.losses = np.asarray(losses)
        self.validation_scores = validation_scores

    @classmethod
    def from_estimator(cls, estimator: BaseEstimator, *, ax: "Axes | None" = None) -> Self:
        """Draw a model's `loss_curve_`."""
        model = final_step(estimator, "loss_curve_")
        if not len(model.loss_curve_):
            raise ValueError(f"{type(model).__name__} was fitted without iterations")
        return cls(model.loss_curve_, getattr(model, "validation_scores_", None)).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        ax.plot(np.arange(len(self.losses)) + 1, self.losses, ".-", color=COLOURS[0])
        ax.set(xlabel="iteration", ylabel="loss")
        ax.locator_params(axis="x", integer=True)
        if 0 < 30 * self.losses.min() < self.losses.max():
            ax.set_yscale("log")
        if self.validation_scores is not None:
            scores = self.validation_scores
            score_ax = ax.twinx()
            score_ax.plot(np.arange(len(scores)) + 1, scores, ".--", color=COLOURS[5])
            score_ax.set_ylabel("held-out score", color=COLOURS[5])
            ax.yaxis.label.set_color(COLOURS[0])


class StatesDisplay(Display):
    """A series, over bands of colour for its states.

    Parameters
    ----------
    series : array-like of shape (n_tokens,) or (n_tokens, n_values)
        Numbers or symbols, with None or NaN for the missing.
    states : array-like of shape (n_tokens,)
    times : array-like of shape (n_tokens,), optional
        Rising numbers or dates for the horizontal axis.
    """

    def __init__(
        self, series: ArrayLike, states: ArrayLike, times: ArrayLike | None = None
    ) -> None:
        self.series = np.asarray(series)
        self.states = np.asarray(states)
        self.times = np.arange(len(self.states)) if times is None else np.asarray(times)
        if any(isinstance(time, str) for time in self.times.tolist()):
            try:
                self.times = self.times.astype(str).astype("datetime64")
            except ValueError as error:
                raise ValueError(f"times must be numbers or ISO dates: {error}") from None
        if not 0 < len(self.series) == len(self.states) == len(self.times):
            raise ValueError("the series, its states and its times must have one length, above 0")

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        series: ArrayLike,
        times: ArrayLike | None = None,
        *,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the best path of an HMM or a tagger through one series."""
        model, X = final_step_and_input(estimator, [series], "predict")
        return cls(series, model.predict(X)[0], times).plot(ax)

    def _figure_size(self) -> tuple[float, float]:
        return 8.0, 2.8

    def _draw(self, ax: "Axes") -> None:
        self._draw_series(ax)
        self._draw_states(ax)
        ax.margins(x=0)

    def _draw_series(self, ax: "Axes") -> None:
        symbols = sorted({item for item in self.series.ravel().tolist() if isinstance(item, str)})
        if symbols:
            heights = {symbol: k for k, symbol in enumerate(symbols)}
            ax.plot(self.times, [heights.get(item, np.nan) for item in self.series.tolist()], "k.")
            ax.set_yticks(range(len(symbols)), symbols, **LITERAL_TEXT)
        else:
            ax.plot(self.times, self.series.astype(np.float64), color="0.15", linewidth=1)

    def _draw_states(self, ax: "Axes") -> None:
        """Shade each run of one state, with its boundaries midway between the times."""
        names, codes = np.unique(self.states, return_inverse=True)
        x = np.asarray(ax.convert_xunits(self.times), np.float64)
        boundaries = np.r_[x[0], (x[1:] + x[:-1]) / 2, x[-1]]
        run_starts = np.flatnonzero(np.diff(codes, prepend=-1))
        run_widths = np.diff(boundaries[np.append(run_starts, -1)])
        runs = np.column_stack([boundaries[run_starts], run_widths])
        bands = [
            ax.broken_barh(
                runs[codes[run_starts] == k].tolist(),
                (0, 1),
                transform=ax.get_xaxis_transform(),
                facecolor=COLOURS[k % len(COLOURS)],
                alpha=0.3,
                hatch="/" * (k // len(COLOURS)),  # denser each time the colours repeat
            )
            for k in range(len(names))
        ]
        # The names are set afterwards, so that matplotlib takes them literally.
        legend = ax.legend(
            bands, [" "] * len(names), title="state", loc="upper left", bbox_to_anchor=(1, 1)
        )
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set(text=str(name), **LITERAL_TEXT)
