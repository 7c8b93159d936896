"""The tokens of all shards, of which starting a fit needs only a few."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from skseq._jit import Array, offsets_of
from skseq.corpus import Observations
from skseq.emissions import Emission
from skseq.hmm._markov import Run, cut_runs
from skseq.learn import Shards


class Part(NamedTuple):
    """A shard's tokens, raw or encoded, with their sequences' offsets, weights and any labels."""

    X: Any
    offsets: Array
    weights: Array
    y: Any = None  # Candidates

    def encoded(self, family: Emission) -> "Part":
        """Encode the tokens."""
        return self._replace(X=family.encode(self.X))

    def runs(self, n_components: int) -> list[Run]:
        """Cut encoded tokens into runs."""
        has_tokens = self.offsets[-1] > 0
        return cut_runs(self.X, self.offsets, self.weights, n_components) if has_tokens else []


class Tokens:
    """The raw tokens of some shards, numbered from the first shard to the last.

    Attributes
    ----------
    offsets : ndarray of shape (n_sequences + 1,)
    size : float
        The number of tokens, each counted by its sequence's weight.
    """

    def __init__(self, shards: Shards) -> None:
        self._shards = shards
        lengths, sizes = zip(*shards.gather(_measure), strict=True)
        self.offsets, self.size = offsets_of(np.concatenate(lengths)), sum(sizes)
        self._firsts = offsets_of([own.sum() for own in lengths])
        if self.offsets[-1] == 0:
            raise ValueError("X has no tokens to train on")

    def kinds(self) -> Observations:
        """Give tokens that show every symbol or feature that there is."""
        if self._shards.is_here:
            return self._shards.gather(lambda part: part.X)[0]
        try:
            return Observations.join(self._shards.gather(lambda part: part.X.representatives()))
        except (TypeError, ValueError) as error:  # whose place is among the specimens
            cause = str(error).partition(": ")[2] or error
            raise ValueError(f"X: the partitions hold different kinds of token: {cause}") from None

    def fetch(self, function: Callable[[Part, Array], Any], tokens: Array) -> list[Any]:
        """Ask each shard about those of some rising tokens that it has, by its own numbers."""
        cuts = pairwise(np.searchsorted(tokens, self._firsts))
        own = [tokens[a:b] - first for (a, b), first in zip(cuts, self._firsts, strict=False)]
        return self._shards.ask(function, own)

    def rows(self, family: Emission, encoded: Shards) -> Any:
        """Give the encoded tokens, or a stand-in that fetches those that are indexed."""
        return encoded.gather(lambda part: part.X)[0] if encoded.is_here else _Rows(self, family)


def _measure(part: Part) -> tuple[Array, float]:
    return np.diff(part.offsets), float((part.weights * np.diff(part.offsets)).sum())


class _Rows:
    def __init__(self, tokens: Tokens, family: Emission) -> None:
        self._tokens, self._family, self.shape = tokens, family, (int(tokens.offsets[-1]),)

    def __getitem__(self, rows: Array) -> Any:
        distinct, places = np.unique(rows, return_inverse=True)
        parts = self._tokens.fetch(lambda part, own: part.X.take(own), distinct)
        return self._family.encode(Observations.join(parts))[places]
