"""CRFsuite's five algorithms, as settings of our own learners."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.random import RandomState

from skseq._jit import Array
from skseq.corpus import LARGEST, Candidates, check_number, check_option
from skseq.learn import PERIOD
from skseq.linear import (
    ChainLoss,
    Edges,
    Examples,
    Layout,
    Ledger,
    Problem,
    Rule,
    Schedule,
    Task,
    Trained,
    train_perceptron,
)
from skseq.tagging import CRF

_ALL = {"min_freq": 0, "all_possible_states": False, "all_possible_transitions": False}
_ONLINE = {**_ALL, "max_iterations": 100, "epsilon": 0}
_SEARCH = {"num_memories": 6, "epsilon": 1e-5, "linesearch": "MoreThuente", "max_linesearch": 20}
_CALIBRATION = {
    f"calibration_{name}": 1 for name in ("eta", "rate", "samples", "candidates", "max_trials")
}

# Each algorithm's parameters, with their defaults.
DEFAULTS: dict[str, dict[str, Any]] = {
    "lbfgs": {
        **_ALL,
        "c1": 0,
        "c2": 1,
        "max_iterations": 0,
        "period": 10,
        "delta": 1e-5,
        **_SEARCH,
    },
    "l2sgd": {**_ALL, "c2": 1, "max_iterations": 1000, "period": 10, "delta": 1e-3, **_CALIBRATION},
    "ap": _ONLINE,
    "pa": {**_ONLINE, "pa_type": 1, "c": 1, "error_sensitive": True, "averaging": True},
    "arow": {**_ONLINE, "variance": 1, "gamma": 1},
}
_ALIASES = {None: "lbfgs", "averaged-perceptron": "ap", "passive-aggressive": "pa"}
_LEAST = {"min_freq": -LARGEST, "period": 1} | dict.fromkeys(
    ("c", "variance", "gamma"), 1 / LARGEST
)
_OPTIONS = {
    "pa_type": (0, 1, 2),
    "linesearch": ("MoreThuente", "Backtracking", "StrongBacktracking"),
}


def read_settings(parameters: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Check the estimator's parameters, and give the algorithm and its settings."""
    name = parameters["algorithm"]
    name = name.lower() if isinstance(name, str) else name
    check_option("algorithm", name, [*DEFAULTS, *_ALIASES])
    name = _ALIASES.get(name, name)
    settings = dict(DEFAULTS[name])
    for key in {key for own in DEFAULTS.values() for key in own}:
        if (value := parameters[key]) is None:
            continue
        if key not in settings:
            raise ValueError(f"algorithm {name!r} has no parameter {key}")
        if key in _OPTIONS or isinstance(settings[key], bool):
            check_option(key, value, _OPTIONS.get(key, (True, False)))
        else:
            check_number(key, value, _LEAST.get(key, 0))
        settings[key] = value
    return name, settings


class Trainer(CRF):
    """A CRF that chooses its weights and learns them as CRFsuite is told to.

    `report` is given each iteration's loss and seconds, and a function that gives its weights.
    """

    def __init__(
        self,
        algorithm: str,
        settings: dict[str, Any],
        report: Callable[[Task, float, float, Callable[[], Array]], None],
    ) -> None:
        self.algorithm, self.settings, self.report = algorithm, settings, report
        is_free = settings["min_freq"] <= 0  # pairs that never occur have a frequency of 0
        super().__init__(
            pairs="all" if settings["all_possible_states"] and is_free else "seen",
            constraints=None,
            fit_boundaries=False,
            max_iter=int(settings["max_iterations"]) or 2**31,
            random_state=0,
        )

    def _choose_edges(self, y: Candidates, allowed: Array, earlier: Ledger | None) -> Edges:
        edges, least = super()._choose_edges(y, allowed, earlier), self.settings["min_freq"]
        counts = y.certain().count_steps(np.ones(len(y.offsets) - 1), 1)
        edges.weighted &= counts >= max(least, not self.settings["all_possible_transitions"])
        return edges

    def _layout(self, examples: Examples, edges: Edges, *_: Any, **__: Any) -> Layout:
        layout = super()._layout(examples, edges)
        if self.settings["min_freq"] > 0:
            layout.keep_frequent(examples.y, self.settings["min_freq"])
        return layout

    def _train(
        self, task: Task, ledger: Ledger | None, schedule: Schedule | None, random: RandomState
    ) -> Trained:
        own, clock = self.settings, time.perf_counter()
        is_online = "delta" not in own

        def watch(loss: float, weights: Callable[[], Array]) -> bool:
            nonlocal clock
            self.report(task, loss, time.perf_counter() - clock, weights)
            clock = time.perf_counter()
            return is_online and (loss < own["epsilon"] or (not loss and self.algorithm == "arow"))

        if is_online:
            schedule = Schedule(self.max_iter, -np.inf if own["max_iterations"] else 0, watch)
            is_averaged = own.get("averaging", self.algorithm == "ap")
            trained = train_perceptron(task, None, schedule, random, is_averaged, self._rule())
        else:
            problem = Problem(ChainLoss, task, own.get("c1", 0), own["c2"])
            rate = own["delta"] / own["period"]
            if self.algorithm == "lbfgs":
                trained = problem.lbfgs(None, Schedule(self.max_iter, rate * PERIOD, watch))
            else:
                trained = problem.sgd(None, Schedule(self.max_iter, rate, watch), random)
        # A count of iterations is how CRFsuite's users choose to stop, so it needs no warning.
        return trained._replace(converged=trained.converged or len(trained.losses) >= self.max_iter)

    def _rule(self) -> Rule | None:
        own = self.settings
        if self.algorithm == "pa":
            return Rule.passive_aggressive(own["pa_type"], own["c"], own["error_sensitive"])
        return Rule.arow(own["variance"], own["gamma"]) if self.algorithm == "arow" else None
