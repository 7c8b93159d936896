"""Numbering an HMM's states by their emissions, so that the seed does not decide their order."""

from skseq.emissions import Encoded, ascending_order, reordered
from skseq.hmm._parameters import HMMParameters
from skseq.hmm._transitions import FirstOrder


def sort_states(model: HMMParameters[FirstOrder], X: Encoded) -> None:
    """Sort the states of a model that was fitted to `X`, if its family can be reordered."""
    transitions = model.transitions
    try:
        order = ascending_order(transitions.mean_by_state(model.emission.sort_keys()))
        model.emission = reordered(model.emission, transitions.component_order(order), X)
    except NotImplementedError:
        return
    transitions.reorder(order)
