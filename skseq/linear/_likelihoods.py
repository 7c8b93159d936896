"""The two ways to turn scores into probabilities: once for a sequence, or once for each token."""

from functools import cached_property

import numpy as np

from skseq._jit import Array
from skseq.chain import Chain, Choices, Lattice
from skseq.linear._loss import Expected, Loss, Part


class ChainLoss(Loss):
    """The loss of a conditional random field, which normalises over whole paths."""

    def _needs_float64(self) -> bool:
        return self._edges.arcs is not None

    def _engine(self, edge_weights: Array) -> Chain | Lattice:
        return self._edges.chain(edge_weights, self.dtype)

    def _expect(self, part: Part, scores: Array, engine: Chain | Lattice) -> Expected:
        found = engine.forward_backward(scores, part.offsets, part.sample_weight, True, True)
        log_z = (found.log_z * part.sample_weight).sum()
        return Expected(log_z, found.marginals, self._edges.counts(engine, found, part.offsets))

    def _expect_hidden(
        self, part: Part, scores: Array, engine: Chain | Lattice
    ) -> tuple[Expected, Expected]:
        given = self._expect(part, self._y.restrict(scores, part.low), engine)
        return self._expect(part, scores, engine), given


class LocalLoss(Loss):
    """The loss of a maximum-entropy model, with a softmax at each token given the labels before."""

    def _needs_float64(self) -> bool:
        return not self._is_complete

    def _engine(self, edge_weights: Array) -> tuple[Choices, Chain | Lattice | None]:
        has_paths = self._edges.order > 0 and not self._is_complete
        chain = self._edges.chain(edge_weights, local=True) if has_paths else None
        return self._edges.choices(edge_weights, self.dtype), chain

    @cached_property
    def _states(self) -> Array:
        return self._edges.states.find(self._labels.history(self._edges.order + 1)[:, :-1])

    def _expect(self, part: Part, scores: Array, engine: tuple[Choices, object]) -> Expected:
        states = self._states[part.low : part.low + len(scores)]
        weights = np.repeat(part.sample_weight, np.diff(part.offsets))
        return self._visit(part, scores, engine[0], np.arange(len(scores)), states, weights)

    def _visit(self, part: Part, scores: Array, choices: Choices, *visits: Array) -> Expected:
        log_z, marginals, counts = choices.expect(scores, part.offsets, *visits)
        return Expected(log_z, marginals, self._edges.choice_counts(counts))

    def _expect_hidden(
        self, part: Part, scores: Array, engine: tuple[Choices, Chain | Lattice | None]
    ) -> tuple[Expected, Expected]:
        choices, chain = engine
        if chain is None:
            given = self._expect(part, self._y.restrict(scores, part.low), engine)
            return self._expect(part, scores, engine), given
        offsets, weights = part.offsets, part.sample_weight
        fitting = self._y.restrict(choices.normalised(scores, offsets), part.low)
        found = chain.forward_backward(fitting, offsets, weights, True, True)

        # The model chooses again from each state, as often as the labels put it there.
        visits, filled = np.zeros((len(scores), len(choices.table))), np.diff(offsets) > 0
        visits[1:, :-1] = found.marginals[:-1, choices.state_columns]
        visits[offsets[:-1][filled]] = 0
        visits[offsets[:-1][filled], -1] = weights[filled]
        free = self._visit(part, scores, choices, *np.nonzero(visits), visits[visits != 0])
        marginals, edges = (
            found.marginals[:, : scores.shape[1]],
            self._edges.counts(chain, found, offsets),
        )
        return free._replace(log_z=0), Expected((found.log_z * weights).sum(), marginals, edges)
