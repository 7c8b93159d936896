"""Transitions that depend on covariates, by a multinomial logit for each state that is left."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from skseq._jit import Array, filled_bounds
from skseq.chain import Arcs, Lattice, Map, ScoredSequences, ScoreFunction, require_paths, softmax
from skseq.corpus import Labels
from skseq.emissions import log
from skseq.hmm._covariate_input import CovariateKeys
from skseq.hmm._transitions import (
    NO_PRIOR,
    FirstOrder,
    TransitionPrior,
    normalise_rows,
    weighted_log_sum,
)
from skseq.learn import cut_blocks

# Inference holds a score for each transition at each token.
MAX_STATES_WITH_COVARIATES = 32

_NEWTON_STEPS, _MAX_HALVINGS = 2, 40


class CovariateScaler(NamedTuple):
    """Standardises the covariates, so that their units change nothing.

    Attributes
    ----------
    means, factors : ndarray of shape (n_covariates,)
        A factor is 1 over the mean absolute deviation, or 0 for a constant.
    """

    means: Array
    factors: Array

    def design(self, covariates: Array) -> Array:
        """Give a column of ones, and then the standardised covariates."""
        with np.errstate(over="ignore"):
            standardised = np.clip((covariates - self.means) * self.factors, -1e100, 1e100)
        return np.column_stack([np.ones(len(covariates)), standardised])


@dataclass
class _MoveCounts:
    """The statistics of the logits. They have no summary of fixed size, so blocks are listed.

    Attributes
    ----------
    starts : ndarray of shape (n_states,)
    sums : ndarray of shape (n_states, n_states, 1 + n_covariates)
        The rows of the design, summed over each transition's expected occurrences.
    designs : list of ndarray of shape (n_tokens, 1 + n_covariates)
    departures : list of ndarray of shape (n_tokens, n_states)
        The weight of the moves into each token from each state.
    """

    starts: Array
    sums: Array
    designs: list[Array]
    departures: list[Array]

    @classmethod
    def of(cls, starts: Array, moves: Array, design: Array) -> "_MoveCounts":
        """Summarise ``moves[t, i, j]``, the weight of moving from i to j into token t."""
        return cls(starts, np.tensordot(moves, design, (0, 0)), [design], [moves.sum(axis=2)])

    def __add__(self, other: "_MoveCounts") -> "_MoveCounts":
        return _MoveCounts(
            self.starts + other.starts,
            self.sums + other.sums,
            self.designs + other.designs,
            self.departures + other.departures,
        )


class CovariateTransitions(FirstOrder):
    """P(j at token t | i before it) is the softmax over j of ``weights[i, j] @ design[t]``.

    `probabilities` holds the start, and the transitions at the covariates' means. Its zeros are
    the transitions that are not allowed. The prior's pseudo-counts lie at those means, and are
    also the precision of a Gaussian prior on each slope.

    The chain is a lattice. Its scores are the n states', then a column for each transition, then
    a column of zeros for the arcs from the start.

    Attributes
    ----------
    covariate_keys : tuple
    scaler : CovariateScaler
    weights : ndarray of shape (n_states, n_states, 1 + n_covariates)
    """

    chain: Lattice  # type: ignore[assignment]

    def __init__(
        self,
        probabilities: Array,
        keys: CovariateKeys,
        scaler: CovariateScaler,
        weights: Array | None = None,
        prior: TransitionPrior = NO_PRIOR,
    ) -> None:
        self.covariate_keys, self.scaler = keys, scaler
        between = probabilities[:-1, :-1]
        if weights is None:
            weights = np.zeros((*between.shape, 1 + len(keys)))
            weights[:, :, 0] = log(np.where(between > 0, between, 1))
        self.weights = weights
        super().__init__(probabilities, False, prior)

    def _build_chain(self) -> None:
        n = self.n_states
        self._allowed = self.probabilities[:n, :n] > 0
        at_means = np.exp(self._log_transitions(self.scaler.design(self.scaler.means[None]))[0])
        self.component_table = self.probabilities = self.probabilities.copy()
        self.probabilities[:n, :n] = np.maximum(at_means, 1e-300 * self._allowed)

        table = np.zeros((n + 1, n + 1))
        table[:n, :n], table[n] = log(self._allowed * 1.0), log(self.probabilities[n])
        arcs = Arcs.build(table > -np.inf, order=1)
        source, target = arcs.history.T
        columns = n + np.minimum(source * n + target, n * n)
        self.chain = Lattice(arcs, table[source, target], np.where(target < n, columns, -1))

    def _log_transitions(self, design: Array) -> Array:
        """Give a table of shape (n_states, n_states) for each row of the design."""
        n = self.n_states
        logits = design @ self.weights.reshape(n * n, -1).T
        logits = np.where(self._allowed.ravel(), logits, -np.inf).reshape(-1, n)
        log_z, _ = softmax(logits)
        return (logits - log_z[:, None]).reshape(-1, n, n)

    def chain_scores(self, scores: Array, covariates: Array | None) -> Array:
        """Add the columns of the transitions into each token to the states' scores."""
        assert covariates is not None
        n = self.n_states
        moves = self._log_transitions(self.scaler.design(covariates)).reshape(-1, n * n)
        return np.hstack([scores[:, :n], moves, np.zeros((len(scores), 1))])

    def table_at(self, covariate_values: Array) -> Array:
        """Give `component_table` for the move into a token, from its values of `covariate_keys`."""
        design = self.scaler.design(np.reshape(covariate_values, (1, -1)))
        table = self.probabilities.copy()
        table[:-1, :-1] = np.exp(self._log_transitions(design)[0])
        return table

    def coefficients(self) -> tuple[Array, Array]:
        """Give the intercepts and slopes in the covariates' own units.

        They are log odds against staying, or if that is not allowed, against the first transition
        that is. One that is not allowed has the intercept -inf.
        """
        states = np.arange(self.n_states)
        reference = np.where(self._allowed.diagonal(), states, self._allowed.argmax(axis=1))
        weights = self.weights - self.weights[states, reference][:, None]
        slopes = weights[:, :, 1:] * self.scaler.factors * self._allowed[:, :, None]
        intercepts = weights[:, :, 0] - slopes @ self.scaler.means
        return np.where(self._allowed, intercepts, -np.inf), slopes

    def cut_blocks(self, offsets: Array) -> list[tuple[int, int]]:
        """Cut sequences into ranges, allowing for the transitions' columns."""
        return cut_blocks(offsets, self.chain.n_columns)

    def apply(self, score: ScoreFunction, offsets: Array) -> ScoredSequences:
        """Prepare inference on one such range. A lattice holds even a long sequence whole."""
        return ScoredSequences(self.chain, score, offsets)

    def expectations(
        self,
        sequences: ScoredSequences,
        weights: Array,
        summarise: Callable[[int, int, Array], Any],
        covariates: Array | None,
        map_windows: Map,
    ) -> tuple[Array, Any, list[Any]]:
        """Do the E-step, keeping the expected moves into each token."""
        assert covariates is not None
        n, offsets = self.n_states, sequences.offsets
        log_z, marginals, _ = self.chain.forward_backward(sequences.scores(), offsets, weights)
        require_paths(marginals, offsets)
        starts = marginals[filled_bounds(offsets)[:-1], :n].sum(axis=0)
        moves = marginals[:, n : n + n * n].reshape(-1, n, n)
        counts = _MoveCounts.of(starts, moves, self.scaler.design(covariates))
        return log_z, counts, [summarise(sequences.low, sequences.high, marginals[:, :n])]

    def count_paths(
        self, paths: Labels, weights: Array, covariates: Array | None = None
    ) -> tuple[float, Any]:
        """Give the weighted log probability of paths of states, and counts for `update`."""
        assert covariates is not None
        n, states, design = self.n_states, paths.codes, self.scaler.design(covariates)
        token_weights = np.repeat(weights, np.diff(paths.offsets))
        first = filled_bounds(paths.offsets)[:-1]
        later = np.delete(np.arange(len(states)), first)
        starts = np.bincount(states[first], token_weights[first], n)
        cells, moves = (later, states[later - 1], states[later]), np.zeros((len(states), n, n))
        moves[cells] = token_weights[later]
        log_probability = token_weights[later] @ self._log_transitions(design)[cells]
        log_probability += weighted_log_sum(starts, self.probabilities[n, :n])
        return float(log_probability), _MoveCounts.of(starts, moves, design)

    def update(self, counts: Any) -> None:
        """Do the M-step: count the starts, and improve each state's logit."""
        n, shape = self.n_states, self.probabilities.shape
        free = np.broadcast_to(self._prior.free, shape)
        pseudo_counts = self._prior.pseudo_counts * free
        self.probabilities = self.probabilities.copy()
        starts = (counts.starts + pseudo_counts[n, :n]) * free[n, :n]
        self.probabilities[n, :n] = normalise_rows(starts, self.probabilities[n, :n])

        # The pseudo-counts are one more token, at the covariates' means.
        design = np.vstack([*counts.designs, self.scaler.design(self.scaler.means[None])])
        departures = np.vstack([*counts.departures, pseudo_counts[:n].sum(axis=1)])
        sums = counts.sums + pseudo_counts[:n, :n, None] * design[-1]
        self.weights = self.weights.copy()
        for i, (targets, precisions) in enumerate(
            zip(self._allowed, self._precisions(), strict=True)
        ):
            self.weights[i, targets] = _improve_logit(
                self.weights[i, targets],
                design,
                departures[:, i],
                sums[i, targets],
                precisions[targets],
            )
        self._build_chain()

    def _precisions(self) -> Array:
        """Give the Gaussian prior's precision for each weight. The intercepts have none."""
        pseudo_counts = np.broadcast_to(self._prior.pseudo_counts, self.probabilities.shape)
        return pseudo_counts[:-1, :-1, None] * (np.arange(self.weights.shape[2]) > 0)

    def log_prior(self) -> float:
        """Give the prior's term in the objective of EM."""
        return super().log_prior() - float((self._precisions() * self.weights**2).sum()) / 2

    def n_parameters(self) -> int:
        """Count the table's free parameters, and their slopes for each covariate that varies."""
        n_logits = (self._allowed.sum(axis=1) - 1).sum()
        return super().n_parameters() + int(n_logits * np.count_nonzero(self.scaler.factors))

    def reorder(self, order: Array) -> None:
        """Renumber the states, so that the new state k is the old ``order[k]``."""
        self.weights = self.weights[np.ix_(order, order)]
        super().reorder(order)

    def sample_components(self, uniforms: Array, covariates: Array | None = None) -> Array:
        """Draw one sequence's states, one for each uniform number and row of covariates."""
        assert covariates is not None
        tables = np.exp(self._log_transitions(self.scaler.design(covariates)))
        tables[0] = self.probabilities[-1, :-1]
        sums = np.cumsum(tables, axis=2)
        # The state that each token would draw, after each state.
        draws = (sums / sums[:, :, -1:] <= uniforms[:, None, None]).sum(axis=2).tolist()
        path = accumulate(draws, lambda state, after: after[state], initial=0)
        return np.array(list(path)[1:])


def _improve_logit(
    weights: Array, design: Array, totals: Array, sums: Array, precisions: Array
) -> Array:
    """Take Newton steps on a multinomial logit's objective, each halved until that rises.

    objective = sum(weights * sums) - totals @ log Z - sum(precisions * weights**2) / 2
    """

    def evaluate(weights: Array) -> tuple[float, Array]:
        log_z, probabilities = softmax(design @ weights.T)
        return (weights * (sums - precisions * weights / 2)).sum() - totals @ log_z, probabilities

    if len(weights) == 1 or not totals.sum() > 1e-100:
        return weights
    objective, probabilities = evaluate(weights)
    for _ in range(_NEWTON_STEPS):
        # [t, j, k] is P(j at token t) * design[t, k].
        products = (probabilities[:, :, None] * design[:, None]).reshape(len(design), -1)
        weighted = products * totals[:, None]
        gradient = (sums - precisions * weights).ravel() - weighted.sum(axis=0)
        within = block_diag(*np.split(weighted.T @ design, len(weights)))
        # Adding a vector to all the weights changes nothing, so the Hessian needs damping.
        damping = np.diag(precisions.ravel() + 1e-10 * totals.sum())
        step = np.linalg.solve(within - weighted.T @ products + damping, gradient)
        if gradient @ step < 1e-12 * totals.sum():
            break
        for _ in range(_MAX_HALVINGS):
            candidate = weights + step.reshape(weights.shape)
            reached, probabilities = evaluate(candidate)
            if reached >= objective:
                break
            step /= 2
        else:
            break
        weights, objective = candidate, reached
    return weights
