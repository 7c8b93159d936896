"""What every tagger can tell about a sequence, given its scores."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skseq._jit import Array
from skseq._validation import (
    check_number,
    check_option,
    check_result,
    check_sample_weight,
    check_seed,
)
from skseq.chain import Chain, Lattice, require_paths
from skseq.corpus import Corpus, Observations, split
from skseq.learn import over_bags
from skseq.spans import Span, parse_label, span_rules
from skseq.tagging._batch import ScoredInput, TokenScorer

DECODERS = ("viterbi", "marginal")

MAX_BEST = 10_000


class BaseTagger(BaseEstimator, ABC):
    """Base class of estimators that give each token of a sequence a label.

    A subclass has the parameters `decoder` and `n_jobs`. Its `fit` sets `classes_`, `scheme_` and
    `_chain`, and its `_scorer` scores tokens. It is no scikit-learn classifier, since those have
    flat `y`.
    """

    decoder: str
    n_jobs: int | None
    classes_: Array
    scheme_: str | None
    _chain: Chain | Lattice
    _decoders: tuple[str, ...] = DECODERS
    _no_path_advice = "fit with constraints=None"

    def _read(self, X: Any) -> Corpus | Observations:
        return Corpus.from_dicts(X)

    @abstractmethod
    def _scorer(self, corpus: Any) -> TokenScorer:
        """Check the corpus against the fitted model, and prepare to score its tokens."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.dict = True
        tags.target_tags.required = True
        return tags

    @over_bags
    def predict(self, X: Any, known: Any = None) -> Array:
        """Label every token.

        Parameters
        ----------
        X : iterable of sequences, or Corpus
        known : iterable of label lists, shaped like `X`, optional
            What is known already: at each token a label, a set of labels, or None.

        Returns
        -------
        ndarray of shape (n_sequences,), dtype object
            A list of labels for each sequence: the best path, or with ``decoder="marginal"``
            each token's most probable label.
        """
        batch = self._batch(X, known)
        return split(self.classes_[self._decode(batch)].tolist(), batch.corpus.offsets)

    @over_bags
    def predict_proba(self, X: Any, known: Any = None) -> Array:
        """Give each label's probability at every token, given the whole sequence.

        Parameters
        ----------
        X, known
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_sequences,), dtype object
            An array of shape (n_tokens, n_classes) for each sequence, in the order of `classes_`.
        """
        batch = self._batch(X, known)
        return split(batch.by_block(self._marginals), batch.corpus.offsets)

    @over_bags
    def predict_pair_proba(self, X: Any, known: Any = None) -> Array:
        """Give the probability of each pair of labels at every two neighbouring tokens.

        Parameters
        ----------
        X, known
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_sequences,), dtype object
            Arrays of shape (n_tokens - 1, n_classes, n_classes), in which ``[t, i, j]`` is the
            probability of label i at token t and label j at the next.
        """
        return self._batch(X, known).by_sequence(
            lambda scores, _: self._chain.pair_marginals(scores)
        )

    @over_bags
    def predict_nbest(self, X: Any, n: int, known: Any = None) -> Array:
        """Give the most probable labellings.

        Parameters
        ----------
        X, known
            As in `predict`.
        n : int
            How many, up to 10,000. A sequence with fewer possible labellings gives them all.

        Returns
        -------
        ndarray of shape (n_sequences,), dtype object
            A list of (labels, probability) for each sequence, best first.
        """
        check_number("n", n, 1, integer=True, at_most=MAX_BEST)

        def of_sequence(scores: Array, low: int) -> list[tuple[list[Any], float]]:
            paths, probabilities = self._chain.lattice.best_paths(scores, int(n))
            return list(zip(self.classes_[paths].tolist(), probabilities.tolist(), strict=True))

        return self._batch(X, known).by_sequence(of_sequence)

    @over_bags
    def predict_spans(self, X: Any, threshold: float | None = None, known: Any = None) -> Array:
        """Give spans, each with the exact probability that it has this start, end and type.

        Parameters
        ----------
        X, known
            As in `predict`.
        threshold : float in (0, 1], optional
            Give every span that is at least this probable; below 0.5 they may overlap. By
            default, give the spans of the best path.

        Returns
        -------
        ndarray of shape (n_sequences,), dtype object
            A list of `skseq.spans.Span` for each sequence, in order of start and end.
        """
        if threshold is not None:
            check_number("threshold", threshold, 1e-9, at_most=1)
        batch = self._batch(X, known)
        for label in self.classes_.tolist():
            if not parse_label(label):
                raise ValueError(f"spans need labels such as 'B-PER' and 'O', but one is {label!r}")
        names, *rules = span_rules(self.classes_)

        def of_sequence(scores: Array, low: int) -> list[Span]:
            found = self._chain.lattice.spans(scores, rules[0], rules[1], threshold)
            return [Span(start, end, names[kind], p) for start, end, kind, p in found]

        return batch.by_sequence(of_sequence)

    def sample_labels(
        self, X: Any, n_samples: int = 1, known: Any = None, random_state: Any = None
    ) -> Array:
        """Draw labellings with their probabilities under the model.

        Parameters
        ----------
        X, known
            As in `predict`.
        n_samples : int, default=1
        random_state : int or RandomState, optional

        Returns
        -------
        ndarray of shape (n_sequences,), dtype object
            A list of `n_samples` label lists for each sequence.
        """
        batch = self._batch(X, known)
        check_result("n_samples", n_samples, batch.corpus.n_tokens + 8 * len(batch.corpus))
        uniforms = check_seed(random_state).random_sample((n_samples, batch.corpus.n_tokens))

        def of_sequence(scores: Array, low: int) -> list[list[Any]]:
            paths = self._chain.lattice.sample(scores, uniforms[:, low : low + len(scores)])
            return self.classes_[paths].tolist()

        return batch.by_sequence(of_sequence)

    @over_bags
    def entropy(self, X: Any, known: Any = None) -> Array:
        """Measure the doubt about each sequence's labelling, to choose what to label next.

        Parameters
        ----------
        X, known
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_sequences,)
            The entropy of the distribution over whole labellings, in nats.
        """
        batch = self._batch(X, known)
        return batch.by_block(
            lambda scores, offsets, _: self._chain.lattice.entropy(scores, offsets)
        )

    def log_likelihood(self, X: Any, y: Any) -> Array:
        """Give log P(labels | tokens) for each sequence.

        Parameters
        ----------
        X : iterable of sequences, or Corpus
        y : iterable of label lists, shaped like `X`
            None and sets of labels are summed out.

        Returns
        -------
        ndarray of shape (n_sequences,)
            -inf where the labels break the constraints, or one is not in `classes_`.
        """
        batch = self._batch(X)
        labels = batch.labels(y, "y")

        def of_block(scores: Array, offsets: Array, low: int) -> Array:
            given = self._chain.forward_backward(labels.restrict(scores, low), offsets).log_z
            log_z = self._chain.forward_backward(scores, offsets).log_z
            return np.minimum(given - np.where(given > -np.inf, log_z, 0), 0)

        return batch.by_block(of_block)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the share of tokens that are labelled correctly.

        Parameters
        ----------
        X : iterable of sequences, or Corpus
        y : iterable of label lists, shaped like `X`
            A token whose label is None is left out, and any label of a set is right.
        sample_weight : array-like of shape (n_sequences,), optional
            Each token counts with its sequence's weight.

        Returns
        -------
        float
        """
        batch = self._batch(X)
        labels, weights = (
            batch.labels(y, "y"),
            check_sample_weight(sample_weight, len(batch.corpus)),
        )
        return labels.accuracy(self._decode(batch), weights)

    def _batch(self, X: Any, known: Any = None) -> ScoredInput:
        if not hasattr(self, "classes_"):  # the full check costs as much as tagging a sentence
            check_is_fitted(self)
        return ScoredInput(self, X, known)

    def _decode(self, batch: ScoredInput) -> Array:
        check_option("decoder", self.decoder, self._decoders)
        if self.decoder == "marginal":
            return batch.by_block(lambda *block: self._marginals(*block).argmax(axis=1))
        return batch.by_block(lambda scores, offsets, _: self._chain.viterbi(scores, offsets))

    def _marginals(self, scores: Array, offsets: Array, low: int) -> Array:
        marginals = self._chain.forward_backward(scores, offsets, overwrite=True).marginals
        require_paths(marginals, offsets)
        return marginals[:, : len(self.classes_)]
