"""How long a visit to a state lasts: 1 plus a Poisson or negative binomial count."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import betainc, gammainc

from skseq._jit import Array

# Bounds on the count's mean, and on a negative binomial's dispersion.
MIN_COUNT, MAX_COUNT = 1e-6, 1e9
MIN_DISPERSION, MAX_DISPERSION = 1e-6, 1e3

# No duration is quite impossible, so that the objective of EM stays finite.
_MIN_PROBABILITY = 1e-250


class Hazards(NamedTuple):
    """The probabilities of leaving and of staying, after 1, 2, ... tokens in a state.

    The last of each holds for all longer visits. Both are kept, since either may be tiny.
    """

    leave: Array
    stay: Array

    @classmethod
    def from_masses(cls, log_masses: Array, tail_hazard: float) -> "Hazards":
        """Convert the log probabilities of the durations, the last of which is the whole tail's."""
        log_survival = np.logaddexp.accumulate(log_masses[::-1])[::-1]
        leave = np.append(np.exp(log_masses - log_survival)[:-1], tail_hazard)
        stay = np.append(np.exp(np.diff(log_survival)), 1 - tail_hazard)
        return cls(np.maximum(leave, _MIN_PROBABILITY), np.maximum(stay, _MIN_PROBABILITY))

    def of_remainder(self) -> "Hazards":
        """Give the hazards of what is left of a visit that is first seen at a random time.

        That lasts d tokens with probability P(duration >= d) / mean.
        """
        log_masses = np.append(0, np.cumsum(np.log(self.stay[:-1])))
        log_masses[-1] -= np.log(self.leave[-1])
        return Hazards.from_masses(log_masses, self.leave[-1])

    def log_likelihood(self, counts: Array) -> float:
        """Score the counts of leaving and of staying, in shape (2, n_hazards)."""
        return float(counts[0] @ np.log(self.leave) + counts[1] @ np.log(self.stay))


class Duration(NamedTuple):
    """The distribution of one state's durations.

    Attributes
    ----------
    mean : float
        In tokens; inf for a state that is never left.
    dispersion : float
        The count has the variance ``c + dispersion * c**2``, where ``c = mean - 1``. So 0 is the
        Poisson distribution, and 1 the geometric one of a plain HMM.
    max_duration : int
        Durations up to this have their exact probabilities. Longer ones share the rest in a
        geometric tail that keeps the mean. It is 0 for a state that is never left, else at least 2.
    """

    mean: float
    dispersion: float
    max_duration: int

    @property
    def n_parameters(self) -> int:
        """How many of the mean and the dispersion are learnt."""
        return 0 if self.max_duration == 0 else 2 if self.dispersion else 1

    def hazards(self) -> Hazards:
        """Give ``max_duration + 1`` hazards."""
        c, dispersion, m = self.mean - 1, self.dispersion, self.max_duration
        if m == 0:
            return Hazards(np.zeros(1), np.ones(1))
        # `tail` is P(count >= m), and `c * biased_tail` is those counts' share of the mean.
        if dispersion:
            size, odds = 1 / dispersion, c * dispersion
            log_first = -size * np.log1p(odds)
            tail, biased_tail = betainc([m, m - 1], [size, size + 1], odds / (1 + odds))
        else:
            log_first = -c
            tail, biased_tail = gammainc([m, m - 1], c)
        counts = np.arange(m + 1)
        ratios = c * (1 + counts * dispersion) / ((counts + 1) * (1 + c * dispersion))
        log_masses = log_first + np.append(0, np.cumsum(np.log(ratios[:-1])))
        if tail > _MIN_PROBABILITY:
            tail_hazard = 1 / max(c * biased_tail / tail - m + 1, 1)
            log_masses[-1] = np.log(tail)
        else:  # so far out, each probability is about the same share of the one before it
            tail_hazard = 1 - ratios[-1]
            log_masses[-1] -= np.log(tail_hazard)
        return Hazards.from_masses(log_masses, tail_hazard)

    def improved(self, objective: Callable[["Duration"], float], n_visits: float) -> "Duration":
        """Search from here for parameters with a higher objective, or else keep these."""
        n = self.n_parameters
        if n == 0:
            return self

        def at(logs: Array) -> Duration:
            dispersion = float(np.exp(logs[1])) if n == 2 else 0.0
            return Duration(1 + float(np.exp(logs[0])), dispersion, self.max_duration)

        result = minimize(
            lambda logs: -objective(at(logs)) / max(n_visits, 1e-6),
            np.log([self.mean - 1, self.dispersion][:n]),
            method="L-BFGS-B",
            bounds=np.log([(MIN_COUNT, MAX_COUNT), (MIN_DISPERSION, MAX_DISPERSION)][:n]),
            options={"maxiter": 10, "eps": 1e-6},
        )
        return max(self, at(result.x), key=objective)
