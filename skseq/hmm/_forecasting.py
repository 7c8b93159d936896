"""What a fitted HMM expects to happen next."""

from collections.abc import Callable

import numpy as np

from skseq._jit import Array
from skseq._typing import SequencesLike
from skseq._validation import check_result
from skseq.chain import ScoredSequences, forward_filter
from skseq.emissions import Emission
from skseq.hmm._scored import ScoredObservations
from skseq.hmm._transitions import FirstOrder
from skseq.learn import over_bags


class ForecastMixin:
    """The queries of an HMM that look ahead from the present state."""

    distribution_: Emission
    _transitions: FirstOrder
    _scored_input: Callable[[SequencesLike], ScoredObservations]

    @over_bags
    def forecast(self, X: SequencesLike, n_steps: int = 1, states: bool = False) -> Array:
        """Give what to expect after each sequence, if it goes on that long.

        Parameters
        ----------
        X : iterable of sequences, or Corpus
        n_steps : int, default=1
        states : bool, default=False
            Whether to give the states' probabilities, rather than the observation.

        Returns
        -------
        ndarray of shape (n_sequences,), dtype object
            An array of `n_steps` rows for each sequence. For symbols a row holds the probabilities
            of `symbols_`, and for numbers their expected values.
        """
        scored, transitions = self._scored_input(X), self._transitions
        start, between = transitions.component_table[-1, :-1], transitions.component_table[:-1, :-1]

        def next_component(block: ScoredSequences) -> Array:
            has_tokens = np.diff(block.offsets) > 0
            last_tokens = block.offsets[1:][has_tokens] - 1
            probabilities = np.tile(start, (len(has_tokens), 1))
            probabilities[has_tokens] = (
                forward_filter(transitions.chain, block)[last_tokens] @ between
            )
            return probabilities

        probabilities = scored.by_block(next_component)
        if states:
            component_means = transitions.sum_by_state(np.eye(transitions.n_components))
        else:
            component_means = self.distribution_.mean()[
                transitions.emissions_of(np.arange(transitions.n_components))
            ]
        n_sequences, n_values = len(probabilities), component_means.shape[1]
        check_result("n_steps", n_steps, n_sequences * n_values)
        forecasts = np.empty((n_sequences, n_steps, n_values))
        for step in range(n_steps):
            totals = probabilities.sum(axis=1, keepdims=True)  # the chance that it has not ended
            if not totals.all():
                raise ValueError(f"X, sequence {totals.argmin()}: it must end within {step} steps")
            probabilities /= totals
            forecasts[:, step] = probabilities @ component_means
            probabilities = probabilities @ between
        return np.fromiter(forecasts, object, n_sequences)
