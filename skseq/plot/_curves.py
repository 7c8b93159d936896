"""Pictures along iterations or time."""

from typing import Any, Self

import numpy as np

from skseq.plot._base import COLOURS, PLAIN, Display, last_step, through


class LossCurveDisplay(Display):
    """The loss after each iteration, with any held-out scores on an axis of their own.

    Parameters
    ----------
    losses : array-like of shape (n_iter,)
    validation_scores : array-like of shape (n_iter,), optional
    """

    def __init__(self, losses: Any, validation_scores: Any = None) -> None:
        self.losses, self.validation_scores = np.asarray(losses), validation_scores

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Draw a model's `loss_curve_`."""
        model = last_step(estimator, "loss_curve_")
        if not len(model.loss_curve_):
            raise ValueError(f"{type(model).__name__} was fitted without iterations")
        return cls(model.loss_curve_, getattr(model, "validation_scores_", None)).plot(ax)

    def _draw(self, ax: Any) -> None:
        ax.plot(np.arange(len(self.losses)) + 1, self.losses, ".-", color=COLOURS[0])
        ax.set(xlabel="iteration", ylabel="loss")
        ax.xaxis.get_major_locator().set_params(integer=True)
        if 0 < 30 * self.losses.min() < self.losses.max():
            ax.set_yscale("log")
        if self.validation_scores is not None:
            other, scores = ax.twinx(), self.validation_scores
            other.plot(np.arange(len(scores)) + 1, scores, ".--", color=COLOURS[5])
            other.set_ylabel("held-out score", color=COLOURS[5])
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

    def __init__(self, series: Any, states: Any, times: Any = None) -> None:
        self.series, self.states = np.asarray(series), np.asarray(states)
        self.times = np.arange(len(self.states)) if times is None else np.asarray(times)
        if any(isinstance(own, str) for own in self.times.tolist()):
            try:
                self.times = self.times.astype(str).astype("datetime64")
            except ValueError as error:
                raise ValueError(f"times must be numbers or ISO dates: {error}") from None
        if not 0 < len(self.series) == len(self.states) == len(self.times):
            raise ValueError("the series, its states and its times must have one length, above 0")

    @classmethod
    def from_estimator(
        cls, estimator: Any, series: Any, times: Any = None, *, ax: Any = None
    ) -> Self:
        """Draw the best path of an HMM or a tagger through one series."""
        model, X = through(estimator, [series], "predict")
        return cls(series, model.predict(X)[0], times).plot(ax)

    def _size(self) -> tuple[float, float]:
        return 8.0, 2.8

    def _draw(self, ax: Any) -> None:
        times, (names, codes) = self.times, np.unique(self.states, return_inverse=True)
        symbols = sorted({own for own in self.series.ravel().tolist() if isinstance(own, str)})
        if symbols:
            rows = {symbol: k for k, symbol in enumerate(symbols)}
            ax.plot(times, [rows.get(own, np.nan) for own in self.series.tolist()], "k.")
            ax.set_yticks(range(len(symbols)), symbols, **PLAIN)
        else:
            ax.plot(times, self.series.astype(np.float64), color="0.15", linewidth=1)
        places = np.asarray(ax.convert_xunits(times), np.float64)
        edges = np.r_[places[0], (places[1:] + places[:-1]) / 2, places[-1]]
        starts, handles = np.flatnonzero(np.diff(codes, prepend=-1)), []
        runs = np.column_stack([edges[starts], np.diff(edges[np.append(starts, -1)])])
        for k in range(len(names)):
            style = {
                "facecolor": COLOURS[k % len(COLOURS)],
                "alpha": 0.3,
                "hatch": "/" * (k // len(COLOURS)),
            }
            band = ax.broken_barh(
                runs[codes[starts] == k], (0, 1), transform=ax.get_xaxis_transform(), **style
            )
            handles.append(band)
        ax.margins(x=0)
        legend = ax.legend(
            handles, [" "] * len(names), title="state", loc="upper left", bbox_to_anchor=(1, 1)
        )
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set(text=str(name), **PLAIN)
