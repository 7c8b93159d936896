"""Where EM starts. Restarts differ in how long they expect a state to last."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState

from skseq._jit import Array
from skseq._validation import describe
from skseq.emissions import (
    Emission,
    as_distributions,
    given_array,
    initialise_from_clusters,
    one_hot,
    sample_rows,
)
from skseq.hmm._markov import normalised

# Each restart's way to tell states apart at first, and a state's mean stay; 0 is no habit.
PLANS = (
    ("clusters", 0),
    ("windows", 20),
    ("clusters", 1.1),
    ("windows", 200),
    ("clusters", 10),
    ("windows", 0),
    ("stages", 5),
)

_N_WINDOWS = 40


class Shape(NamedTuple):
    """The steps that may occur, and the rows of their probabilities that are given.

    Both are laid out as `Markov.steps`. A row that is not given is zeros.
    """

    allowed: Array
    given: Array

    @classmethod
    def read(cls, n: int, allowed: Any, start: Any, transitions: Any, end: Any) -> "Shape":
        """Check those parameters of an HMM with n states."""
        mask, given = np.ones((n + 1, n + 1), bool), np.zeros((n + 1, n + 1))
        has_table = not isinstance(end, bool | np.bool_ | None)
        mask[:, n], mask[n, n] = has_table or bool(end), False
        if isinstance(allowed, str) and allowed == "left-to-right":
            mask[:n, :n] = np.eye(n) + np.eye(n, k=1)
            mask[n, 1:n] = start is not None
        elif isinstance(allowed, str):
            raise ValueError(
                f"allowed must be None, 'left-to-right' or a mask, got {describe(allowed)}"
            )
        elif allowed is not None:
            mask[:n, :n] = given_array("allowed", allowed, (n, n))
        if start is not None:
            given[n, :n] = as_distributions("start", given_array("start", start, (n,)))
        if transitions is not None:
            given[:n, :n] = given_array("transitions", transitions, (n, n))
            given[:n, n] = given_array("end", end, (n,)) if has_table else 0
            given[:n] = as_distributions("transitions" + " with end" * has_table, given[:n])
            if mask[0, n] and not has_table:
                given[:n] = 0.99 * given[:n] + 0.01 * (np.arange(n + 1) == n)
        elif has_table:
            raise ValueError("end probabilities need transitions beside them; else pass end=True")
        if (given[~mask] > 0).any():
            i, j = np.argwhere((given > 0) & ~mask)[0]
            raise ValueError(f"transitions lead from state {i} to {j}, which allowed forbids")
        mask &= (given > 0) | ~given.any(axis=1, keepdims=True)
        if not mask.any(axis=1).all():
            raise ValueError(f"allowed leaves state {mask.any(axis=1).argmin()} with no way on")
        return cls(mask, given)

    @property
    def is_left_to_right(self) -> bool:
        """Whether no step leads to an earlier state, though some lead to a later one."""
        between = self.allowed[:-1, :-1]
        return bool(np.triu(between, 1).any() and not np.tril(between, -1).any())

    def first_steps(self, stay: float, mean_length: float, random: RandomState) -> Array:
        """Fill the rows that are not given, with states that last about `stay` tokens."""
        n = len(self.allowed) - 1
        steps = np.zeros(self.allowed.shape)
        steps[:, :n] = random.uniform(1, 2, (n + 1, n))
        if stay:
            np.fill_diagonal(steps, 0)
            steps = normalised(steps * self.allowed, 0) / stay
            steps[np.arange(n), np.arange(n)] = 1 - 1 / stay
        steps = normalised(steps * self.allowed, 0)
        steps[:n, n] = 1 / mean_length
        return np.where(
            self.given.any(axis=1, keepdims=True), self.given, normalised(steps * self.allowed, 0)
        )


def start_emission(
    family: Emission, X: Any, offsets: Array, n: int, plan: tuple[str, float], random: RandomState
) -> None:
    """Give a family first parameters for n components."""
    way, stay = plan
    if family.has_initial_values or way == "clusters":
        initialise_from_clusters(family, X, n, random)
    elif way == "stages":  # each state takes an equal part of every sequence
        rows = sample_rows(X.shape[0], n, random)
        owners = np.searchsorted(offsets, rows, "right") - 1
        stages = (rows - offsets[owners]) * n // np.diff(offsets)[owners]
        family.initialise(X[rows], one_hot(stages, n) + 0.01 / n, random)
    else:
        _start_from_windows(family, X, n, round(stay), random)


def _start_from_windows(family: Emission, X: Any, n: int, length: int, random: RandomState) -> None:
    """Give each component a stretch of tokens, which those before it explain badly.

    This is k-means++ with lost likelihood for distance. Unlike single tokens, stretches show
    regimes that overlap, or differ only in spread.
    """
    n_windows, length = max(_N_WINDOWS, 2 * n), max(min(length, X.shape[0] // (2 * n)), 1)
    firsts = random.randint(X.shape[0] - length + 1, size=n_windows)
    sample = X[(firsts[:, None] + np.arange(length)).ravel()]
    # A little of everything keeps a short window from collapsing.
    weights = one_hot(np.repeat(np.arange(n_windows), length), n_windows)
    weights += min(2 / length, 0.3) / n_windows
    trial = family.copy()
    trial.initialise(sample, weights, random)
    fits = (
        np.maximum(trial.scores(sample, n_windows), -1e6).reshape(n_windows, length, -1).sum(axis=1)
    )
    chosen = [random.randint(n_windows)]
    for _ in range(n - 1):
        lost = np.maximum(np.diag(fits) - fits[:, chosen].max(axis=1), 0)
        lost = (lost / max(lost.max(), 1e-300)) ** 2 + 1e-12
        chosen.append(random.choice(n_windows, p=lost / lost.sum()))
    family.initialise(sample, weights[:, chosen], random)
