"""What the taggers with linear scores share: weights that can be read, explained and reused."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils.validation import check_is_fitted

from skseq._jit import Array
from skseq.chain import NoPathError
from skseq.corpus import Corpus, check_number
from skseq.linear import Edges, Matched, Weights, column_names, named
from skseq.tagging._base import BaseTagger
from skseq.tagging._batch import TokenScorer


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

    label: Any
    runner_up: Any
    margin: float
    contributions: list[Contribution]


class LinearTagger(BaseTagger):
    """Base class of taggers whose scores are sums of weights."""

    _weights: Weights
    _edges: Edges
    _edge_weights: Array

    def _scorer(self, corpus: Corpus) -> TokenScorer:
        return self._weights.match(corpus)

    def _check_weights(self) -> None:
        """Require the model to have weights."""
        check_is_fitted(self)

    def _normalisers(self, matched: Matched, path: Array) -> Array:
        """Give what a path is charged at each token, to make local probabilities of its scores."""
        return np.zeros(len(path))

    def top_features(self, label: Any, n: int = 10) -> list[tuple[str, float]]:
        """List the features with the highest weights for a label.

        Parameters
        ----------
        label : str or int
        n : int, default=10

        Returns
        -------
        list of (feature, weight)
            The highest first, without zeros.
        """
        check_number("n", n, 1, integer=True)
        names, classes = self.feature_names_, self.classes_.tolist()
        if label not in classes:
            raise ValueError(f"{label!r} is not in classes_, {classes}")
        row = self.coef_[[classes.index(label)]]
        best = np.argsort(-row.data, kind="stable")[:n]
        return list(zip(names[row.indices[best]].tolist(), row.data[best].tolist(), strict=True))

    def explain(self, sequence: Any, token: int) -> Explanation:
        """Show what favours a token's label on the best path over the runner-up.

        Parameters
        ----------
        sequence : list of tokens, or array of shape (n_tokens, n_values)
            One sequence of features, such as ``corpus[i]``.
        token : int
            The position in it.

        Returns
        -------
        Explanation
        """
        self._check_weights()
        matched = self._weights.match(Corpus.from_dicts([sequence]))
        if matched.corpus.n_tokens == 0:
            raise ValueError("the sequence has no token to explain")
        check_number("token", token, 0, integer=True, at_most=matched.corpus.n_tokens - 1)
        scores = self._scorer(matched.corpus).scores(0, matched.corpus.n_tokens)
        best = self._chain.viterbi(scores)
        scores[token, best[token]] = -np.inf
        try:
            rival = self._chain.viterbi(scores)
        except NoPathError:
            raise ValueError(f"token {token} can have no other label") from None

        values: dict[tuple[int, str], float] = defaultdict(float)
        for t, gain in enumerate(
            self._normalisers(matched, rival) - self._normalisers(matched, best)
        ):
            values[t, "normaliser"] = float(gain)
        n, order = len(self.classes_), max(self._edges.order, 1)
        weights = dict(zip(self._edges.steps(), self._edge_weights.tolist(), strict=True))
        paths = [[n] * order + path.tolist() + [n] for path in (best, rival)]
        column_of = self._edges.column_of()
        for t in range(len(scores) + 1):
            ours, theirs = steps = [tuple(path[t : t + order + 1]) for path in paths]
            if ours == theirs:
                continue
            names = (" -> ".join(map(str, step)) for step in named(self.classes_, steps, "|"))
            own, other = (sum(weights.get(step[k:], 0) for k in range(order + 1)) for step in steps)
            values[t, " rather than ".join(names)] += own - other
            for name, row in matched.terms(t) if t < len(scores) else ():
                row = np.append(row, 0)  # for the column -1
                own, other = (row[step[-1]] + row[column_of[step[-2:]]] for step in steps)
                values[t, name] += float(own - other)
        found = [Contribution(*key, value) for key, value in values.items() if value]
        found.sort(key=lambda contribution: -contribution.value)
        labels = self.classes_[[best[token], rival[token]]].tolist()
        return Explanation(labels[0], labels[1], float(sum(values.values())), found)

    @property
    def feature_names_(self) -> Array:
        """The features that have weights, of shape (n_features,). A vector's are ``key[i]``."""
        self._check_weights()
        return np.array(self._weights.feature_names(), dtype=object)

    @property
    def coef_(self) -> csr_array:
        """The features' weights for labels, as a sparse copy of shape (n_classes, n_features)."""
        self._check_weights()
        return self._weights.to_matrix().T.tocsr()[: len(self.classes_)]

    @property
    def transitions_(self) -> Array:
        """Scores from row to column, of shape (n_classes, n_classes); -inf where forbidden."""
        return self._pair_scores()[:-1, :-1]

    @property
    def start_(self) -> Array:
        """Scores of the first label, of shape (n_classes,); -inf where forbidden."""
        return self._pair_scores()[-1, :-1]

    @property
    def stop_(self) -> Array:
        """Scores of the last label, of shape (n_classes,); -inf where forbidden."""
        return self._pair_scores()[:-1, -1]

    @property
    def state_features_(self) -> dict[tuple[Any, ...], float]:
        """A new dict from (feature, label) to each weight that is not zero."""
        return self._weights_by_name(1)

    @property
    def edge_features_(self) -> dict[tuple[Any, ...], float]:
        """A new dict from (feature, previous label or None, label) to each non-zero weight."""
        return self._weights_by_name(2)

    @property
    def transition_features_(self) -> dict[tuple[Any, ...], float]:
        """A new dict from two labels in a row, or three at order 2, to each non-zero weight."""
        self._check_weights()
        steps = zip(
            named(self.classes_, self._edges.steps()), self._edge_weights.tolist(), strict=True
        )
        return {
            step: weight for step, weight in steps if weight and None not in step and len(step) > 1
        }

    def _pair_scores(self) -> Array:
        self._check_weights()
        return self._edges.pair_scores(self._edge_weights)

    def _weights_by_name(self, n_labels: int) -> dict[tuple[Any, ...], float]:
        names, weights = self.feature_names_, self._weights.to_matrix().tocoo()
        columns = column_names(self.classes_, self._edges)
        entries = zip(names[weights.row], weights.col.tolist(), weights.data.tolist(), strict=True)
        return {(name, *columns[c]): w for name, c, w in entries if len(columns[c]) == n_labels}
