"""What every tagger shares: checked training data, decoding, marginals and scores."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skseq._jit import Array, offsets_of
from skseq.chain import Chain, NoPathError
from skseq.corpus import (
    Corpus,
    Labels,
    check_option,
    check_same_lengths,
    check_sample_weight,
    refuse_nan,
    split,
    take_tokens,
)
from skseq.learn import Workers, cut_blocks
from skseq.metrics import token_accuracy_score
from skseq.tagging._constraints import apply_constraints

MAX_LABELS = 5_000

DECODERS = ("viterbi", "marginal")

# A batch with this many tokens, and a smaller share of known features, gets a warning.
_LARGE_BATCH, _FEW_KNOWN = 100, 0.02


class TokenScorer(Protocol):
    """A fitted model applied to one corpus."""

    def scores(self, low: int, high: int) -> Array:
        """Score every label at the tokens ``low:high``, as `Chain` takes them."""

    def share_known(self) -> float:
        """Give the share of the corpus's features that the model knows."""


class TrainingSet(NamedTuple):
    """Checked data, whose labels obey `allowed`. Sequences of weight zero are empty."""

    corpus: Corpus
    sample_weight: Array
    labels: Labels
    allowed: Array
    scheme: str | None


class BaseTagger(BaseEstimator, ABC):
    """Base class of estimators that give each token of a sequence a label.

    A subclass has the parameters `constraints`, `decoder` and `n_jobs`. Its `fit` starts from
    `_training_set` and sets `classes_`, `scheme_` and `_chain`, and its `_scorer` scores tokens.
    It is no scikit-learn classifier, since those have flat `y`.
    """

    constraints: Any
    decoder: str
    n_jobs: int | None
    classes_: Array
    scheme_: str | None
    _chain: Chain

    @abstractmethod
    def _scorer(self, corpus: Corpus) -> TokenScorer:
        """Check the corpus against the fitted model, and prepare to score its tokens."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.dict = True
        tags.target_tags.required = True
        return tags

    def predict(self, X: Any) -> Array:
        """Label every token.

        Parameters
        ----------
        X : iterable of sequences, or Corpus

        Returns
        -------
        ndarray of shape (n_sequences,), dtype object
            A list of labels for each sequence: the best path, or with ``decoder="marginal"``
            each token's most probable label.
        """
        check_option("decoder", self.decoder, DECODERS)
        corpus = self._corpus_to_tag(X)
        if self.decoder == "marginal":
            path = self._infer(corpus, lambda *block: self._marginals(*block).argmax(axis=1))
        else:
            path = self._infer(corpus, lambda scores, ends, _: self._chain.viterbi(scores, ends))
        return split(self.classes_[path].tolist(), corpus.offsets)

    def predict_proba(self, X: Any) -> Array:
        """Give each label's probability at every token, given the whole sequence.

        Parameters
        ----------
        X : iterable of sequences, or Corpus

        Returns
        -------
        ndarray of shape (n_sequences,), dtype object
            An array of shape (n_tokens, n_classes) for each sequence, in the order of `classes_`.
        """
        corpus = self._corpus_to_tag(X)
        return split(self._infer(corpus, self._marginals), corpus.offsets)

    def log_likelihood(self, X: Any, y: Any) -> Array:
        """Give log P(labels | tokens) for each sequence.

        Parameters
        ----------
        X : iterable of sequences, or Corpus
        y : iterable of label lists, shaped like `X`

        Returns
        -------
        ndarray of shape (n_sequences,)
            -inf where the labels break the constraints, or one is not in `classes_`.
        """
        corpus, labels = self._corpus_to_tag(X), Labels.encode(y)
        check_same_lengths(corpus.offsets, labels.offsets, "X", "y")
        codes = labels.codes_in(self.classes_)

        def of_block(scores: Array, offsets: Array, low: int) -> Array:
            path = codes[low : low + len(scores)]
            gold = self._chain.path_scores(scores, np.maximum(path, 0), offsets)
            gold[np.searchsorted(offsets, np.flatnonzero(path < 0), side="right") - 1] = -np.inf
            log_z = self._chain.forward_backward(scores, offsets).log_z
            return np.minimum(gold - np.where(gold > -np.inf, log_z, 0), 0)

        return self._infer(corpus, of_block)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the share of tokens that are labelled correctly.

        Parameters
        ----------
        X : iterable of sequences, or Corpus
        y : iterable of label lists, shaped like `X`
        sample_weight : array-like of shape (n_sequences,), optional
            Each token counts with its sequence's weight.

        Returns
        -------
        float
        """
        corpus, labels = self._corpus_to_tag(X), Labels.encode(y)
        check_same_lengths(corpus.offsets, labels.offsets, "X", "y")
        predicted = self.predict(corpus)
        return token_accuracy_score(labels.to_lists(), predicted, sample_weight=sample_weight)

    def _training_set(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        check_option("decoder", self.decoder, DECODERS)
        corpus, labels = Corpus.from_dicts(X), Labels.encode(y)
        check_same_lengths(corpus.offsets, labels.offsets, "X", "y")
        refuse_nan(corpus)
        weights = check_sample_weight(sample_weight, len(corpus))
        if not weights.all():  # emptied rather than removed, so that errors keep their numbering
            lengths = np.diff(corpus.offsets)
            kept = np.flatnonzero(np.repeat(weights, lengths)), offsets_of(lengths * (weights > 0))
            corpus, labels = take_tokens(corpus, *kept), labels.take(*kept)
        if corpus.n_tokens == 0:
            raise ValueError("X has no tokens to train on")
        if len(labels.classes) > MAX_LABELS:
            raise ValueError(
                f"y has {len(labels.classes):,} distinct labels; the limit is {MAX_LABELS:,}"
            )
        return TrainingSet(corpus, weights, *apply_constraints(self.constraints, labels))

    def _corpus_to_tag(self, X: Any) -> Corpus:
        if not hasattr(self, "classes_"):  # the full check costs as much as tagging a sentence
            check_is_fitted(self)
        return Corpus.from_dicts(X)

    def _infer(self, corpus: Corpus, of_block: Callable[[Array, Array, int], Array]) -> Array:
        """Join ``of_block(scores, offsets, first token)`` over blocks of sequences."""
        scorer = self._scorer(corpus)
        if corpus.n_tokens >= _LARGE_BATCH and (known := scorer.share_known()) < _FEW_KNOWN:
            warnings.warn(
                f"{type(self).__name__} knows only {known:.1%} of the features in X. "
                "Were they made in the same way as in training, by the same transformer?",
                stacklevel=3,
            )

        def run(sequences: tuple[int, int]) -> Array:
            offsets = corpus.offsets[sequences[0] : sequences[1] + 1]
            low = int(offsets[0])
            try:
                return of_block(scorer.scores(low, int(offsets[-1])), offsets - low, low)
            except NoPathError as error:
                cause = f"the {self.scheme_} scheme" if self.scheme_ else "the constraints"
                raise ValueError(
                    f"X, sequence {sequences[0] + error.sequence}: under {cause} the model has no "
                    "labelling for it. To allow any labels, fit with constraints=None"
                ) from None

        with Workers(self.n_jobs) as workers:
            blocks = cut_blocks(corpus.offsets, len(self.classes_))
            return np.concatenate(list(workers.map(run, blocks)))

    def _marginals(self, scores: Array, offsets: Array, low: int) -> Array:
        log_z, marginals, _ = self._chain.forward_backward(scores, offsets, overwrite=True)
        for s in np.flatnonzero(log_z == -np.inf):
            if not marginals[offsets[s]].any():
                raise NoPathError(int(s))
        return marginals[:, : len(self.classes_)]
