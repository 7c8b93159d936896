"""One call's sequences on their way through a fitted tagger, a block at a time."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from skseq._calls import warn
from skseq._jit import Array
from skseq._validation import check_same_lengths, locate
from skseq.chain import Chain, Lattice, NoPathError
from skseq.corpus import Corpus, Observations, PartialLabels
from skseq.learn import Workers, cut_blocks

# A batch with this many tokens, and a smaller share of known features, gets a warning.
_LARGE_BATCH, _FEW_KNOWN = 100, 0.02


class TokenScorer(Protocol):
    """A fitted model applied to one corpus."""

    def scores(self, low: int, high: int) -> Array:
        """Score the tokens ``low:high``, which are whole sequences, as the chain takes them."""

    def share_known(self) -> float:
        """Give the share of the corpus's features that the model knows."""


class Fitted(Protocol):
    """What a batch needs of its tagger."""

    classes_: Array
    scheme_: str | None
    n_jobs: int | None
    _chain: Chain | Lattice
    _no_path_advice: str

    def _read(self, X: Any) -> Corpus | Observations: ...

    def _scorer(self, corpus: Any) -> TokenScorer: ...


class ScoredInput:
    """The scores of `X`, with -inf for the labels that `known` rules out."""

    def __init__(self, tagger: Fitted, X: Any, known: Any = None) -> None:
        self._tagger, self.corpus = tagger, tagger._read(X)
        self.scorer = tagger._scorer(self.corpus)
        if (
            self.corpus.n_tokens >= _LARGE_BATCH
            and (share := self.scorer.share_known()) < _FEW_KNOWN
        ):
            warn(
                f"{type(tagger).__name__} knows only {share:.1%} of the features in X. "
                "Were they made in the same way as in training, by the same transformer?"
            )
        self._known = None if known is None else self.labels(known, "known")
        if self._known and (self._known.codes < 0).any():
            token = self._known.tokens()[self._known.codes.argmin()]
            raise ValueError(
                f"known, {locate(self.corpus.offsets, token)}: a label is not in classes_"
            )

    def labels(self, y: Any, name: str) -> PartialLabels:
        """Encode labels for these sequences, in the tagger's classes."""
        labels = PartialLabels.encode(y, name)
        check_same_lengths(self.corpus.offsets, labels.offsets, "X", name)
        return labels.in_classes(self._tagger.classes_)

    def by_block(
        self,
        function: Callable[[Array, Array, int], Array],
        score: Callable[[int, int], Array] | None = None,
    ) -> Array:
        """Join ``function(scores, offsets, first token)`` over blocks of sequences."""

        def run(sequences: tuple[int, int]) -> Array:
            offsets = self.corpus.offsets[sequences[0] : sequences[1] + 1]
            low = int(offsets[0])
            scores = (score or self.scorer.scores)(low, int(offsets[-1]))
            try:
                return function(
                    self._known.restrict(scores, low) if self._known else scores, offsets - low, low
                )
            except NoPathError as error:
                raise ValueError(self._no_path(sequences[0] + error.sequence)) from None

        with Workers(self._tagger.n_jobs) as workers:
            blocks = cut_blocks(self.corpus.offsets, self._tagger._chain.n_columns)
            return np.concatenate(list(workers.map(run, blocks)))

    def by_sequence(self, function: Callable[[Array, int], Any]) -> Array:
        """Give an object array of ``function(scores, first token)`` for each sequence."""

        def of_block(scores: Array, offsets: Array, first: int) -> Array:
            results = np.empty(len(offsets) - 1, dtype=object)
            for s, (low, high) in enumerate(pairwise(offsets.tolist())):
                try:
                    results[s] = function(scores[low:high], first + low)
                except NoPathError:
                    raise NoPathError(s) from None
            return results

        return self.by_block(of_block)

    def _no_path(self, sequence: int) -> str:
        scheme = self._tagger.scheme_
        rules = f"the {scheme} scheme" if scheme else "the constraints"
        fitting = " that fits the known labels" if self._known else ""
        return (
            f"X, sequence {sequence}: under {rules} the model has no labelling for it{fitting}. "
            f"To allow any labels, {self._tagger._no_path_advice}"
        )
