"""An HMM applied to some observations, in the form that the queries of a chain take."""

import numpy as np

from skseq._jit import Array
from skseq.chain import PathDistribution, ScoredSequences, ScoreFunction
from skseq.corpus import Observations, PartialLabels
from skseq.emissions import Emission
from skseq.hmm._covariate_input import covariates_of
from skseq.hmm._parameters import ZERO_PROBABILITY
from skseq.hmm._transitions import EmitOnTransitions, FirstOrder
from skseq.tagging import ScoredInput


class EmissionScorer:
    """The `TokenScorer` of an HMM: log P(token | component)."""

    def __init__(self, family: Emission, observations: Observations, n_components: int) -> None:
        self._family, self._n_components = family, n_components
        self._encoded = family.encode(observations)

    def scores(self, low: int, high: int) -> Array:
        """Score any range of tokens."""
        return self._family.padded_scores(self._encoded[low:high], self._n_components)


class _ChainScorer(EmissionScorer):
    """The `TokenScorer` for the chain of any kind of transitions."""

    def __init__(
        self, family: Emission, observations: Observations, transitions: FirstOrder
    ) -> None:
        super().__init__(family, observations, transitions.n_emissions)
        self._observations, self._transitions = observations, transitions

    def scores(self, low: int, high: int) -> Array:
        """Score any range of tokens."""
        covariates = covariates_of(self._observations, low, high)
        return self._transitions.chain_scores(super().scores(low, high), covariates)


class _StartSummedOut:
    """The `TokenScorer` for Viterbi on transitions, which sums out the state before the start."""

    def __init__(
        self, scorer: EmissionScorer, transitions: EmitOnTransitions, offsets: Array
    ) -> None:
        self._scorer, self._transitions = scorer, transitions
        self._first_tokens = np.unique(offsets)

    def scores(self, low: int, high: int) -> Array:
        """Score any range of tokens."""
        scores = self._scorer.scores(low, high)
        start, stop = np.searchsorted(self._first_tokens, [low, high])
        cells = self._first_tokens[start:stop] - low, slice(self._transitions.n_components)
        scores[cells] = self._transitions.sum_out_start(scores[cells])
        return scores


class ScoredObservations(ScoredInput):
    """Sequences under an `HMM`. The labels are its states, and its transitions do the rest."""

    _unknown_label = "a state is not one of the model's, which are numbered from 0"

    def __init__(
        self,
        observations: Observations,
        transitions: FirstOrder,
        family: Emission,
        n_jobs: int | None,
    ) -> None:
        scorer = _ChainScorer(family, observations, transitions)
        states = np.arange(transitions.n_states)
        super().__init__(
            observations.offsets, scorer, transitions.chain, states, n_jobs, _no_path_reason
        )
        self._transitions, self._emissions = transitions, scorer

    def viterbi(self) -> Array:
        """Give each token's state on the best path."""
        if not isinstance(self._transitions, EmitOnTransitions):
            return super().viterbi()
        scorer = _StartSummedOut(self._emissions, self._transitions, self.offsets)
        return self.by_block(lambda block: self._path_labels(block.viterbi()), scorer)

    def _cut_blocks(self) -> list[tuple[int, int]]:
        return self._transitions.cut_blocks(self.offsets)

    def _block(self, score: ScoreFunction, offsets: Array) -> ScoredSequences:
        return self._transitions.apply(score, offsets)

    def _restrict(self, scores: Array, known: PartialLabels, low: int) -> Array:
        return self._transitions.restrict(scores, known, low)

    def _path_labels(self, path: Array) -> Array:
        return self._transitions.states_of(path)

    def _label_marginals(self, marginals: Array) -> Array:
        return self._transitions.sum_by_state(marginals)

    def _label_paths(self, block: ScoredSequences) -> tuple[PathDistribution, Array]:
        return self._transitions.state_paths(block.scores(), block.offsets)


def _no_path_reason(has_known: bool) -> str:
    return f"with the known states, {ZERO_PROBABILITY}" if has_known else ZERO_PROBABILITY
