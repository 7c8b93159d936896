"""Why a linear tagger chose a label: the terms that make up the difference of two paths' scores."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from skseq._jit import Array
from skseq._typing import Label
from skseq.linear import LinearModel, LinearScorer, decode_labels


class Contribution(NamedTuple):
    """How much one feature or transition favours the best path over its rival.

    Attributes
    ----------
    token : int
        The feature's token, or the token that the transition enters.
    name : str
        The feature's name, or for a transition both paths' labels. In a `MEMM`, "normaliser" is
        the difference that the earlier labels make to the sum of the token's softmax.
    value : float
    """

    token: int
    name: str
    value: float


class Explanation(NamedTuple):
    """Why a token has its label.

    Attributes
    ----------
    label, runner_up : str or int
        Its label on the best path, and on the best path that gives it another.
    margin : float
        The difference of those paths' scores, which is the log of the ratio of their probabilities.
    contributions : list of Contribution
        The largest first. They sum to `margin`, and cover every token at which the paths differ.
    """

    label: Label
    runner_up: Label
    margin: float
    contributions: list[Contribution]


def explain_difference(
    model: LinearModel,
    scorer: LinearScorer,
    best: Array,
    rival: Array,
    token: int,
    normaliser_gains: Array,
) -> Explanation:
    """Split ``score(best) - score(rival)`` into its terms.

    `normaliser_gains` holds what the local normalisers add to it at each token.
    """
    transitions, n_tokens = model.transitions, len(best)
    terms: dict[tuple[int, str], float] = defaultdict(float)
    for t, gain in enumerate(normaliser_gains.tolist()):
        terms[t, "normaliser"] = gain

    order, boundary = max(transitions.order, 1), transitions.n_labels
    weights = dict(zip(transitions.weight_labels(), model.transition_weights.tolist(), strict=True))
    pair_columns = transitions.pair_columns()

    def transition_score(labels: tuple[int, ...]) -> float:
        """Add the weights of the triple, the pair and the single label that end here."""
        return sum(weights.get(labels[start:], 0) for start in range(len(labels)))

    def feature_score(row: Array, labels: tuple[int, ...]) -> float:
        """Add a feature's weights for the last label and, if it has one, for the last pair."""
        column = pair_columns[labels[-2], labels[-1]]
        return row[labels[-1]] + (row[column] if column >= 0 else 0)

    padded_paths = [[boundary] * order + path.tolist() + [boundary] for path in (best, rival)]
    for t in range(n_tokens + 1):
        on_best, on_rival = (tuple(path[t : t + order + 1]) for path in padded_paths)
        if on_best == on_rival:
            continue
        decoded = decode_labels(model.classes, [on_best, on_rival], boundary="|")
        name = " rather than ".join(" -> ".join(map(str, labels)) for labels in decoded)
        terms[t, name] += transition_score(on_best) - transition_score(on_rival)
        if t < n_tokens:
            for name, row in scorer.terms(t):
                terms[t, name] += float(feature_score(row, on_best) - feature_score(row, on_rival))

    contributions = [Contribution(t, name, value) for (t, name), value in terms.items() if value]
    contributions.sort(key=lambda contribution: -contribution.value)
    label, runner_up = model.classes[np.array([best[token], rival[token]])].tolist()
    return Explanation(label, runner_up, float(sum(terms.values())), contributions)
