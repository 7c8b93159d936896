"""The negative log-likelihood of a first-order CRF, and its gradient."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from skseq._jit import Array, as_input, kernel
from skseq.chain import Chain
from skseq.corpus import Corpus, Labels
from skseq.learn import Evaluation, Penalty, Workers, cut_blocks
from skseq.linear._block import Block, Sums
from skseq.linear._layout import Layout

# The most that one step may change a weight's usual part in a score. Longer steps are nearly
# always refused, and are slow to try because their scores underflow.
MAX_MOVE = 10.0


class Edges(NamedTuple):
    """Which steps of a chain are possible, and which of those have a weight.

    Both masks have shape (n_labels + 1, n_labels + 1), from row to column. The last index is the
    boundary: its row is the start, and its column the stop.
    """

    allowed: Array
    weighted: Array

    def chain(self, weights: Array, dtype: DTypeLike = np.float64) -> Chain:
        """Build the chain from the weights of the `weighted` steps."""
        scores = np.where(self.allowed, 0.0, -np.inf)
        scores[self.weighted] = weights
        return Chain(scores[:-1, :-1], scores[-1, :-1], scores[:-1, -1], dtype)


class _Batch(NamedTuple):
    block: Block
    offsets: Array
    codes: Array
    sample_weight: Array


class _Share(NamedTuple):
    """One block's part of the sums. `label_totals` holds expected counts, then variances."""

    loss: float
    gradient: Sums
    curvature: Sums | None
    expected_edges: Array
    label_totals: Array


class ChainLoss:
    """Sum over sequences of ``sample_weight * (log Z - score of the labels)``.

    The vector holds the weights of `layout`, then those of `edges`. The gradient is the
    features' expected counts less their observed ones. `dtype` is the precision of a pass, and
    `reach` the least usual value that the scaling believes.
    """

    def __init__(
        self,
        corpus: Corpus,
        labels: Labels,
        sample_weight: Array,
        layout: Layout,
        edges: Edges,
        c1: float,
        c2: float,
        workers: Workers,
        dtype: DTypeLike,
        reach: float,
    ) -> None:
        self.dtype = np.dtype(dtype)
        self._layout, self._edges, self._workers = layout, edges, workers
        ones = np.ones(edges.weighted.sum())
        self.penalty = Penalty(c1, c2, np.append(layout.units(), ones))
        self._usual = np.append(np.maximum(layout.usual_values(), reach), ones)
        self.sensitivity = self._usual / MAX_MOVE
        self._observed_edges = labels.count_steps(sample_weight)

        def prepare(sequences: tuple[int, int]) -> _Batch:
            first, last = sequences
            low, high = corpus.offsets[first], corpus.offsets[last]
            block = Block(corpus, layout, low, high, self.dtype)
            offsets = as_input(corpus.offsets[first : last + 1] - low, np.int64)
            weights = as_input(sample_weight[first:last], np.float64)
            return _Batch(block, offsets, as_input(labels.codes[low:high], np.int32), weights)

        self._batches = list(workers.map(prepare, cut_blocks(corpus.offsets, layout.n_labels)))

    def evaluate(self, x: Array, gradient: Array, with_scaling: bool) -> Evaluation:
        """Give the loss at `x`, and add its gradient to `gradient`."""
        size = self._layout.size
        chain = self._edges.chain(x[size:], self.dtype)
        weights = x[:size].astype(self.dtype)
        loss, curvature = 0.0, np.zeros(len(x) * with_scaling)
        expected_edges, label_totals = (
            np.zeros(self._observed_edges.shape),
            np.zeros((2, chain.n_labels)),
        )
        shares = self._workers.map(lambda b: _share(b, weights, chain, with_scaling), self._batches)
        for batch, share in zip(self._batches, shares, strict=True):
            loss += share.loss
            batch.block.add(share.gradient, gradient)
            expected_edges += share.expected_edges
            if share.curvature:
                batch.block.add(share.curvature, curvature)
                label_totals += share.label_totals
        gradient[size:] += (expected_edges - self._observed_edges)[self._edges.weighted]
        if not with_scaling:
            return Evaluation(loss, None)

        # A step's variance: its expected count, times the chance that either label is in doubt.
        counts, variances = label_totals
        sure = np.append(1 - variances / np.maximum(counts, 1e-30), 1)
        curvature[size:] = (expected_edges * (1 - np.outer(sure, sure)))[self._edges.weighted]
        return Evaluation(loss, self._scaling(np.maximum(curvature, 0), variances.max()))

    def _scaling(self, curvature: Array, bias_curvature: float) -> Array:
        """Go half way to Newton's diagonal: features overlap so much that all the way is slower.

        The square root is taken in units of a feature's usual value. Outliers can still make a
        weight far stiffer than a bias would be, and such a weight is slowed in proportion.
        """
        damping = max(2 * self.penalty.c2, 0.02)
        floor = damping * self._usual**2
        hessian = curvature + floor
        stiffest = np.sqrt(1 + bias_curvature / damping)
        return np.minimum(1 / (np.sqrt(hessian) * np.sqrt(floor)), stiffest / hessian)


def _share(batch: _Batch, weights: Array, chain: Chain, with_curvature: bool) -> _Share:
    block, offsets, codes, sample_weight = batch
    scores = block.scores(weights)
    gold = chain.path_scores(scores, codes, offsets)
    log_z, marginals, pairs = chain.forward_backward(
        scores, offsets, sample_weight, count_pairs=True, overwrite=True
    )
    loss = ((log_z - gold) * sample_weight).sum()
    expected_edges = np.zeros((chain.n_labels + 1, chain.n_labels + 1))
    expected_edges[:-1, :-1] = pairs
    curvature, totals = None, np.zeros((2, scores.shape[1]))
    if with_curvature:
        variances = np.empty_like(marginals)
        _variances(marginals, offsets, sample_weight, variances, totals)
        curvature = block.sums(variances, squared=True)
    _to_residuals(marginals, offsets, codes, sample_weight, expected_edges)
    return _Share(
        loss, block.sums(marginals), curvature, expected_edges, totals[:, : chain.n_labels]
    )


@kernel
def _variances(marginals: Array, offsets: Array, weights: Array, out: Array, totals: Array) -> None:
    """Set `out` to w p (1 - p) from marginals w p, and sum both by label."""
    for s in range(len(weights)):
        inverse = 1 / weights[s]
        for t in range(offsets[s], offsets[s + 1]):
            for j in range(out.shape[1]):
                out[t, j] = marginals[t, j] * (1 - marginals[t, j] * inverse)
            for j in range(out.shape[1]):
                totals[0, j] += marginals[t, j]
                totals[1, j] += out[t, j]


@kernel
def _to_residuals(
    marginals: Array, offsets: Array, codes: Array, weights: Array, edges: Array
) -> None:
    """Count the expected starts and stops, then subtract the observed labels."""
    boundary = len(edges) - 1
    for s in range(len(weights)):
        low, high = offsets[s], offsets[s + 1]
        for j in range(boundary if low < high else 0):
            edges[boundary, j] += marginals[low, j]
            edges[j, boundary] += marginals[high - 1, j]
        for t in range(low, high):
            marginals[t, codes[t]] -= weights[s]
