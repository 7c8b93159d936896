"""The loss of a log-linear model, such as a CRF, and its gradient (Lafferty and others 2001).

A labelling y of a sequence x has a score that is linear in the weights w::

    score(x, y) = w @ feature_counts(x, y)
    P(y | x)    = exp(score(x, y)) / Z(x),   where Z(x) sums exp(score) over all labellings

The loss is the negative log-likelihood, summed over the training sequences s::

    loss     = sum_s sample_weight[s] * (log Z(x_s) - score(x_s, y_s))
    gradient = sum_s sample_weight[s] * (expected feature counts - observed feature counts)

`LogLinearLoss.block_loss_gradient` computes both. The optimisers add the penalty, which is in
`skseq/learn/_penalty.py`.

Where labels are only partly known, ``score(x_s, y_s)`` becomes the log Z of the labellings that
agree with them, and the observed counts become the expected counts among those labellings.
"""

from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from skseq._jit import Array, as_input, kernel
from skseq.learn import Workers, cut_blocks
from skseq.linear._block import Block
from skseq.linear._data import TrainingData
from skseq.linear._index import WeightIndex
from skseq.linear._preconditioner import Curvature
from skseq.linear._structure import GoldLabelling, Inference, LabelledBlock


class LogLinearLoss:
    """The loss as a function of an optimiser's vector x, whose weights are ``x * index.scales()``.

    Parameters
    ----------
    data : TrainingData
    index : WeightIndex
    dtype : {numpy.float32, numpy.float64}
        That of the scores and of forward-backward, unless the structure needs float64. Sums over
        blocks are always float64.
    workers : Workers
    batches : list of (int, int), optional
        The ranges of sequences that form the blocks. By default they suit the CPU's cache.
    """

    def __init__(
        self,
        data: TrainingData,
        index: WeightIndex,
        dtype: DTypeLike,
        workers: Workers,
        batches: list[tuple[int, int]] | None = None,
    ) -> None:
        self.index, self._workers = index, workers
        self._y = data.y
        self._has_partial_labels = not data.y.is_complete
        needs_float64 = index.structure.needs_float64(self._has_partial_labels)
        self.dtype = np.dtype(np.float64 if needs_float64 else dtype)

        batches = batches or cut_blocks(data.corpus.offsets, index.structure.n_states)
        gold, features = index.structure.gold_labelling(data.y), index.features_of(data.corpus)
        make_block = partial(_labelled_block, data, gold, features, index, self.dtype)
        self.blocks = list(workers.map(make_block, batches))
        self.n_batches = len(self.blocks)

    def loss_gradient(
        self, x: Array, gradient: Array, with_curvature: bool = False
    ) -> tuple[float, Curvature | None]:
        """Give the loss at `x`, and add its gradient to `gradient`.

        If asked, also give the estimate of the Hessian's diagonal that the preconditioner needs.
        """
        feature_weights, structure_weights = self.index.split(x)
        block_loss_gradient = partial(
            self.block_loss_gradient,
            feature_weights=feature_weights.astype(self.dtype),
            structure_weights=structure_weights,
            inference=self._inference(structure_weights),
            with_curvature=with_curvature,
        )
        loss = 0.0
        curvature = Curvature.zeros(self.index) if with_curvature else None
        # Blocks run on any thread, but are added in order, so n_jobs changes no bit of the sums.
        results = self._workers.map(block_loss_gradient, self.blocks)
        for block, result in zip(self.blocks, results, strict=True):
            block_loss, feature_gradient, structure_gradient, block_curvature = result
            loss += block_loss
            self._add_gradient(block, feature_gradient, structure_gradient, gradient)
            if curvature and block_curvature:
                curvature.add_block(block, block_curvature)
        return loss, curvature

    def batch_loss_gradient(self, batch: int, x: Array, gradient: Array) -> float:
        """Do the same for one block, for stochastic gradient. Both vectors have our `dtype`."""
        block, (feature_weights, structure_weights) = self.blocks[batch], self.index.split(x)
        structure_weights = structure_weights.astype(np.float64)
        loss, feature_gradient, structure_gradient, _ = self.block_loss_gradient(
            block, feature_weights, structure_weights, self._inference(structure_weights)
        )
        self._add_gradient(block, feature_gradient, structure_gradient, gradient)
        return loss

    def block_loss_gradient(
        self,
        block: LabelledBlock,
        feature_weights: Array,
        structure_weights: Array,
        inference: Inference,
        with_curvature: bool = False,
    ) -> tuple[float, Array, Array, Curvature | None]:
        """Give a block's loss, its gradients in the two kinds of weight, and its curvature.

        The features' gradient covers only the weights that the block touches.
        """
        scores = block.features.dot(feature_weights)  # (n_tokens, n_columns), padded

        if self._has_partial_labels:
            free, clamped = inference.partial_label_expectations(scores, block, self._y)
            log_z, marginals, expected_counts = free
            gold, observed_marginals, observed_counts = clamped
        else:
            gold = gold_score(block, scores, structure_weights)
            log_z, marginals, expected_counts = inference.expectations(scores, block)
            observed_counts = np.zeros(len(expected_counts))
            observed_counts[block.observed_weights] = block.observed_counts
        curvature = (
            Curvature.of_block(block, marginals, expected_counts) if with_curvature else None
        )

        # A score's gradient is sample_weight * (marginal - observed), where observed is 1 for the
        # true label and 0 for the others. The marginals are weighted already.
        score_gradients = marginals
        if self._has_partial_labels:
            score_gradients -= observed_marginals
        else:
            for columns in block.gold_columns:
                _subtract_one_hot(score_gradients, columns, block.offsets, block.sample_weight)

        loss = log_z - gold
        feature_gradient = block.features.transpose_dot(score_gradients)
        structure_gradient = expected_counts - observed_counts
        return loss, feature_gradient, structure_gradient, curvature

    def _inference(self, structure_weights: Array) -> Inference:
        structure = self.index.structure
        return structure.inference(structure_weights, self.dtype, self._has_partial_labels)

    def _add_gradient(
        self, block: LabelledBlock, feature_gradient: Array, structure_gradient: Array, total: Array
    ) -> None:
        feature_total, structure_total = self.index.split(total)
        block.features.scatter_add(feature_gradient, feature_total)
        structure_total += structure_gradient


def gold_score(block: LabelledBlock, scores: Array, structure_weights: Array) -> float:
    """Sum ``sample_weight[s] * score(x_s, y_s)`` over a block."""
    from_tokens = sum(
        _weighted_sum(scores, columns, block.offsets, block.sample_weight)
        for columns in block.gold_columns
    )
    return from_tokens + (structure_weights[block.observed_weights] * block.observed_counts).sum()


def _labelled_block(
    data: TrainingData,
    gold: GoldLabelling,
    features: Array,
    index: WeightIndex,
    dtype: np.dtype,
    sequences: tuple[int, int],
) -> LabelledBlock:
    first, last = sequences
    low, high = int(data.corpus.offsets[first]), int(data.corpus.offsets[last])
    offsets = as_input(data.corpus.offsets[first : last + 1] - low, np.int64)
    sample_weight = as_input(data.sample_weight[first:last], np.float64)
    used = gold.structure_weights[low:high]
    weight_per_occurrence = np.repeat(sample_weight, np.diff(offsets) * used.shape[1])
    counts = np.bincount(used.ravel() + 1, weight_per_occurrence)[1:]  # without the padding, -1
    return LabelledBlock(
        features=Block(data.corpus, features, index, low, high, dtype),
        first_token=low,
        offsets=offsets,
        sample_weight=sample_weight,
        gold_columns=[as_input(columns[low:high], np.int32) for columns in gold.columns],
        contexts=None if gold.contexts is None else gold.contexts[low:high],
        observed_weights=np.flatnonzero(counts),
        observed_counts=counts[counts != 0],
    )


@kernel
def _weighted_sum(scores: Array, columns: Array, offsets: Array, sample_weight: Array) -> float:
    """Sum ``scores[t, columns[t]]``, each times the weight of its sequence."""
    total = 0.0
    for s in range(len(sample_weight)):
        for t in range(offsets[s], offsets[s + 1]):
            total += sample_weight[s] * scores[t, columns[t]]
    return total


@kernel
def _subtract_one_hot(rows: Array, columns: Array, offsets: Array, sample_weight: Array) -> None:
    """Take the weight of token t's sequence from ``rows[t, columns[t]]``."""
    for s in range(len(sample_weight)):
        for t in range(offsets[s], offsets[s + 1]):
            rows[t, columns[t]] -= sample_weight[s]
