"""Each kind of transitions in the state of a saved `HMM`."""

import numpy as np

from skseq._jit import Array
from skseq._state import State, StateReader
from skseq.hmm._covariate_input import check_covariate_keys
from skseq.hmm._covariates import (
    MAX_STATES_WITH_COVARIATES,
    CovariateScaler,
    CovariateTransitions,
)
from skseq.hmm._duration_distribution import (
    MAX_COUNT,
    MAX_DISPERSION,
    MIN_COUNT,
    MIN_DISPERSION,
    Duration,
)
from skseq.hmm._durations import MAX_TOTAL_DURATION, ExplicitDurations, StationaryDurations
from skseq.hmm._settings import STATE_LIMITS, TRANSITION_CLASSES
from skseq.hmm._topology import check_has_stationary_distribution
from skseq.hmm._transitions import EmitOnTransitions, FirstOrder, read_table


def transitions_state(transitions: FirstOrder) -> State:
    """Give the fields that describe the transitions."""
    state: State = {
        "emit_on": "transitions" if isinstance(transitions, EmitOnTransitions) else "states",
        "transitions": transitions.probabilities,
    }
    if isinstance(transitions, CovariateTransitions):
        state["covariates"] = {
            "keys": list(transitions.covariate_keys),
            "means": transitions.scaler.means,
            "factors": transitions.scaler.factors,
            "weights": transitions.weights,
        }
    if isinstance(transitions, ExplicitDurations):
        means, dispersions, max_durations = map(np.array, zip(*transitions.durations, strict=True))
        state["durations"] = {
            "means": means,
            "dispersions": dispersions,
            "max_durations": max_durations,
            "is_stationary": isinstance(transitions, StationaryDurations),
        }
    return state


def read_transitions(saved: StateReader) -> FirstOrder:
    """Check those fields, and rebuild the transitions."""
    emit_on = saved.option("emit_on", TRANSITION_CLASSES)
    n = len(saved.array("transitions", (None, None), "f")) - 1
    limit = MAX_STATES_WITH_COVARIATES if saved.has("covariates") else STATE_LIMITS[emit_on]
    saved.require("transitions", 1 <= n <= limit, f"of 1 to {limit} states")
    table = read_table(saved, (n + 1, n + 1))
    if not (saved.has("covariates") or saved.has("durations")):
        return TRANSITION_CLASSES[emit_on](table, has_end=bool(table[:, -1].any()))
    saved.require("emit_on", emit_on == "states", "'states', with covariates or durations")
    saved.require("transitions", table.any(axis=1).all(), "rows that sum to 1")
    if saved.has("durations"):
        saved.require("covariates", not saved.has("covariates"), "None, with durations")
        return _read_durations(saved.section("durations"), table)
    saved.require("transitions", not table[:, -1].any(), "without an end, with covariates")
    return _read_covariates(saved.section("covariates"), table)


def _read_covariates(saved: StateReader, table: Array) -> CovariateTransitions:
    keys = check_covariate_keys(saved.instance("keys", list))
    saved.require("keys", keys, "at least one key")
    n, shape = len(table) - 1, (len(keys),)
    scaler = CovariateScaler(saved.floats("means", shape), saved.floats("factors", shape, 0))
    weights = saved.floats("weights", (n, n, 1 + len(keys)), -1e100, 1e100)
    return CovariateTransitions(table, keys, scaler, weights)


def _read_durations(saved: StateReader, table: Array) -> ExplicitDurations:
    shape, is_left = (len(table) - 1,), table.diagonal()[:-1] == 0
    means = saved.floats("means", shape, 1 + MIN_COUNT / 2, np.inf)
    is_valid = np.where(is_left, means < 2 * MAX_COUNT, means == np.inf).all()
    saved.require("means", is_valid, "infinite for just the states that are never left")
    dispersions = saved.floats("dispersions", shape, 0, 2 * MAX_DISPERSION)
    is_valid = (dispersions[dispersions > 0] > MIN_DISPERSION / 2).all()
    saved.require("dispersions", is_valid, f"0 or at least {MIN_DISPERSION}")
    limits = saved.indices("max_durations", shape, MAX_TOTAL_DURATION + 1)
    is_valid = np.where(is_left, limits >= 2, limits == 0).all()
    saved.require("max_durations", is_valid, "at least 2, or 0 for a state that is never left")
    saved.require("max_durations", limits.sum() <= MAX_TOTAL_DURATION, "smaller in sum")
    durations = list(map(Duration, means.tolist(), dispersions.tolist(), limits.tolist()))
    if not saved.flag("is_stationary"):
        return ExplicitDurations(table, durations, has_end=bool(table[:, -1].any()))
    check_has_stationary_distribution(table > 0)
    saved.require("is_stationary", is_left.all(), "False if a state is never left")
    return StationaryDurations(table, durations, has_end=False)
