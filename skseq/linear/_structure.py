"""What the objective needs to know of how labels depend on each other.

A labelling's score has two parts. Each token has a row of *scores*, linear in its features, with a
column for each label and perhaps further columns for edge features. The *structure* adds weights of
its own, such as a chain's transitions, and knows how to sum over labellings. `TransitionStructure`
is the CRF's and `LocalTransitions` the MEMM's; nothing in the objective assumes a chain.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from skseq._jit import Array
from skseq.corpus import PartialLabels
from skseq.linear._block import Block

# Sums over a block's sequences, each times its sample weight: of log Z; of the marginals, shaped
# like the scores; and of the expected count of each of the structure's weights.
Expectations: TypeAlias = tuple[float, Array, Array]


class GoldLabelling(NamedTuple):
    """What the true labels use, token by token.

    Attributes
    ----------
    columns : list of ndarray of shape (n_tokens,)
        Columns of the scores. The first is the label's, or -1 where that is not certain.
    structure_weights : ndarray of shape (n_tokens, n)
        The places of the structure's weights, padded with -1.
    contexts : ndarray of shape (n_tokens,), optional
        For a locally normalised model, the history that each token is conditioned on.
    """

    columns: list[Array]
    structure_weights: Array
    contexts: Array | None = None


class LabelledBlock(NamedTuple):
    """Consecutive training sequences, from the token `first_token` on.

    The true labels use the structure's weights `observed_weights`, `observed_counts` times each.
    """

    features: Block
    first_token: int
    offsets: Array
    sample_weight: Array
    gold_columns: list[Array]
    contexts: Array | None
    observed_weights: Array
    observed_counts: Array


class Inference(Protocol):
    """Sums over labellings, for one setting of the structure's weights."""

    def expectations(self, scores: Array, block: LabelledBlock) -> Expectations:
        """Sum over all labellings. The marginals may take the memory of `scores`."""

    def partial_label_expectations(
        self, scores: Array, block: LabelledBlock, y: PartialLabels
    ) -> tuple[Expectations, Expectations]:
        """Sum over all labellings, and over those that agree with `y`."""


class Structure(Protocol):
    """The weights that tie labels together.

    Attributes
    ----------
    n_labels : int
    n_columns : int
        Of the scores.
    n_states : int
        How many numbers inference holds for each token, which limits the size of a block.
    is_penalised : bool
        Whether the penalty covers these weights.
    """

    n_labels: int
    n_columns: int
    n_states: int
    is_penalised: bool

    @property
    def size(self) -> int:
        """The number of weights."""

    def inference(self, weights: Array, dtype: np.dtype, has_partial_labels: bool) -> Inference:
        """Prepare to sum over the labellings of any block."""

    def needs_float64(self, has_partial_labels: bool) -> bool:
        """Say whether that inference lacks float32."""

    def gold_labelling(self, y: PartialLabels) -> GoldLabelling:
        """Find what the labels use. If any is not certain, only the first column is needed."""

    def seen_columns(self, y: PartialLabels) -> tuple[Array, Array]:
        """List the (token, column) pairs that the labels show, as two arrays."""

    def uncertainty(self, label_variance: Array) -> Array:
        """Give, for each weight, the chance that any of its labels is uncertain."""

    def column_names(self, classes: Array) -> Sequence[Hashable]:
        """Name the columns by their labels, to find them again in a model with other classes."""

    def weight_names(self, classes: Array) -> Sequence[Hashable]:
        """Do the same for the weights."""
