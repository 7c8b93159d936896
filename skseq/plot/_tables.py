"""Pictures of a model's tables and weights."""

from typing import Any, Self

import numpy as np

from skseq._validation import check_number
from skseq.plot._base import COLOURS, PLAIN, Display, last_step, names_of, shortened, through

# A table with more rows or columns shows only colours.
_MOST_NUMBERED = 14


def _heat_map(
    ax: Any, values: Any, rows: list[str], columns: list[str], title: str, **style: Any
) -> None:
    if np.shape(values) != (len(rows), len(columns)):
        raise ValueError(
            f"expected a table of shape {len(rows), len(columns)}, got {np.shape(values)}"
        )
    image = ax.imshow(np.ma.masked_invalid(values), aspect="auto", **style)
    ax.set_facecolor("0.75")
    ax.set_xticks(
        range(len(columns)),
        shortened(columns, 18),
        rotation=45,
        ha="right",
        rotation_mode="anchor",
        **PLAIN,
    )
    ax.set_yticks(range(len(rows)), shortened(rows, 18), **PLAIN)
    ax.figure.colorbar(image, ax=ax, label=title)
    for i, j in np.argwhere(np.isfinite(values)) if max(np.shape(values)) <= _MOST_NUMBERED else ():
        if abs(values[i, j]) >= 0.005:
            is_dark = np.dot(image.to_rgba(values[i, j])[:3], [0.3, 0.59, 0.11]) < 0.5
            text = f"{values[i, j]:.2f}" if abs(values[i, j]) < 10 else f"{values[i, j]:.3g}"
            ax.text(j, i, text, ha="center", va="center", size=8, color="w" if is_dark else "k")


class TransitionDisplay(Display):
    """Steps from one label or state to the next. Forbidden ones are grey.

    Parameters
    ----------
    transitions : array-like of shape (n_labels, n_labels)
        Scores or probabilities, from row to column.
    labels : list, optional
    """

    def __init__(self, transitions: Any, labels: Any = None) -> None:
        self.transitions = np.asarray(transitions, np.float64)
        self.labels = names_of(range(len(self.transitions)) if labels is None else labels)

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Draw the `transitions_` of a linear tagger or of a first-order HMM."""
        model = last_step(estimator, "transitions_")
        if np.ndim(model.transitions_) != 2:
            raise ValueError("this picture needs a first-order model")
        return cls(model.transitions_, getattr(model, "classes_", None)).plot(ax)

    def _size(self) -> tuple[float, float]:
        return 2.4 + 0.45 * len(self.labels), 1.3 + 0.4 * len(self.labels)

    def _draw(self, ax: Any) -> None:
        values = self.transitions
        if values.min() >= 0 and 0.5 < values.sum(axis=1).max() <= 1 + 1e-9:
            values = np.where(values > 0, values, np.nan)
            _heat_map(
                ax, values, self.labels, self.labels, "probability", cmap="Blues", vmin=0, vmax=1
            )
        else:
            peak = np.abs(values[np.isfinite(values)]).max(initial=1e-9)
            _heat_map(
                ax, values, self.labels, self.labels, "score", cmap="RdBu", vmin=-peak, vmax=peak
            )
        ax.set(xlabel="to", ylabel="from")


class MarginalsDisplay(Display):
    """Each label's probability at each token of one sequence.

    Parameters
    ----------
    probabilities : array-like of shape (n_tokens, n_labels)
    tokens, labels : list
    """

    def __init__(self, probabilities: Any, tokens: Any, labels: Any) -> None:
        self.probabilities = np.asarray(probabilities, np.float64)
        self.tokens, self.labels = names_of(tokens), names_of(labels)

    @classmethod
    def from_estimator(cls, estimator: Any, sequence: Any, *, ax: Any = None) -> Self:
        """Draw what a tagger, an HMM or a Pipeline makes of one sequence."""
        model, X = through(estimator, [sequence], "predict_proba")
        table = model.predict_proba(X)[0]
        return cls(table, sequence, getattr(model, "classes_", range(table.shape[1]))).plot(ax)

    def _size(self) -> tuple[float, float]:
        longest = max(map(len, shortened(self.tokens, 18)))
        return 2.2 + 0.48 * len(self.tokens), 1.0 + longest / 20 + 0.3 * len(self.labels)

    def _draw(self, ax: Any) -> None:
        names = self.labels, self.tokens
        _heat_map(ax, self.probabilities.T, *names, "probability", cmap="Blues", vmin=0, vmax=1)


class TopWeightsDisplay(Display):
    """The features that speak most for a label, and most against it.

    Parameters
    ----------
    names : list of str
    weights : array-like of shape (n_features,)
    label : str or int, optional
    """

    def __init__(self, names: Any, weights: Any, label: Any = None) -> None:
        self.names, self.weights, self.label = names_of(names), np.asarray(weights), label

    @classmethod
    def from_estimator(cls, estimator: Any, label: Any, n: int = 10, *, ax: Any = None) -> Self:
        """Draw up to `n` of the highest weights of a linear model, and `n` of the lowest."""
        check_number("n", n, 1, integer=True)
        model = last_step(estimator, "coef_", "feature_names_", "classes_")
        if label not in (classes := model.classes_.tolist()):
            raise ValueError(f"{label!r} is not in classes_, {classes}")
        coef, k = model.coef_, classes.index(label)
        if coef.shape[0] != len(classes) != 2 or (
            hasattr(model, "dual_coef_") and len(classes) > 2
        ):
            raise ValueError("this model's weights are for pairs of classes")
        row = coef[[k]] if coef.shape[0] == len(classes) else coef * (2 * k - 1)
        row = np.ravel(row.toarray() if hasattr(row, "toarray") else row)
        order = np.argsort(-row, kind="stable")
        shown = np.append(order[row[order] > 0][:n], order[row[order] < 0][-n:])
        return cls(model.feature_names_[shown], row[shown], label).plot(ax)

    def _size(self) -> tuple[float, float]:
        return 6.0, 0.9 + 0.22 * len(self.names)

    def _draw(self, ax: Any) -> None:
        places = range(len(self.names))
        ax.barh(places, self.weights, color=np.where(self.weights > 0, COLOURS[0], COLOURS[5]))
        ax.set_yticks(places, shortened(self.names, 50), **PLAIN)
        ax.set_ylim(len(places) - 0.4, -0.6)
        ax.axvline(0, color="k", linewidth=0.8)
        ax.set_xlabel("weight" if self.label is None else f"weight for {self.label}", **PLAIN)
        ax.spines[["top", "right"]].set_visible(False)
