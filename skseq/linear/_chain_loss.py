"""The negative log-likelihood of a CRF, and its gradient."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from skseq._jit import Array, as_input, kernel
from skseq.chain import Chain, Lattice
from skseq.corpus import Candidates, Corpus
from skseq.learn import Evaluation, Penalty, Workers, cut_blocks
from skseq.linear._block import Block, Sums
from skseq.linear._edges import Edges
from skseq.linear._layout import Layout

# The most that one step may change a weight's usual part in a score. Longer steps are nearly
# always refused, and are slow to try because their scores underflow.
MAX_MOVE = 10.0


class Examples(NamedTuple):
    """Sequences, what is known of their labels, and a weight for each."""

    corpus: Corpus
    y: Candidates
    sample_weight: Array


class _Batch(NamedTuple):
    """A block of tokens from `low` on. `firsts` and `lasts` index its sequences' ends."""

    block: Block
    low: int
    offsets: Array
    firsts: Array
    lasts: Array
    codes: Array
    sample_weight: Array


class _Share(NamedTuple):
    """One block's part of the sums. `label_totals` holds expected counts, then variances."""

    loss: float
    gradient: Sums
    curvature: Sums | None
    expected_edges: Array
    edge_gradient: Array
    label_totals: Array


class ChainLoss:
    """Sum over sequences of ``sample_weight * (log Z - log Z of the paths that fit the labels)``.

    The vector holds the weights of `layout`, then those of `edges`. The gradient is the
    features' expected counts, less their expected counts given the labels.

    Missing a token's certain label c adds ``costs[c]`` to a path's score: the softmax margin of
    Gimpel and Smith (2010). `dtype` is the precision of a pass, and `reach` the least usual value
    that the scaling believes.
    """

    def __init__(
        self,
        examples: Examples,
        layout: Layout,
        edges: Edges,
        costs: Array,
        c1: float,
        c2: float,
        workers: Workers,
        dtype: DTypeLike,
        reach: float,
    ) -> None:
        corpus, self._y, sample_weight = examples
        self.dtype = np.dtype(np.float64 if edges.arcs else dtype)
        self._layout, self._edges, self._workers = layout, edges, workers
        self._costs = as_input(costs, np.float64)
        ones = np.ones(edges.size)
        self.penalty = Penalty(c1, c2, np.append(layout.units(), ones))
        self._usual = np.append(np.maximum(layout.usual_values(), reach), ones)
        self.sensitivity = self._usual / MAX_MOVE

        # With one path a sequence in a plain chain, the counts given the labels never change.
        labels = self._y.certain()
        self._is_plain = edges.arcs is None and labels.codes.min(initial=0) >= 0
        self._observed = (
            labels.count_steps(sample_weight)[edges.weighted] if self._is_plain else 0 * ones
        )
        features = layout.features_of(corpus)

        def prepare(sequences: tuple[int, int]) -> _Batch:
            first, last = sequences
            low, high = int(corpus.offsets[first]), int(corpus.offsets[last])
            block = Block(corpus, features, layout, low, high, self.dtype)
            offsets = as_input(corpus.offsets[first : last + 1] - low, np.int64)
            bounds = np.unique(offsets)
            codes = as_input(labels.codes[low:high], np.int32)
            weights = as_input(sample_weight[first:last], np.float64)
            return _Batch(block, low, offsets, bounds[:-1], bounds[1:] - 1, codes, weights)

        self._batches = list(workers.map(prepare, cut_blocks(corpus.offsets, edges.width)))

    def evaluate(self, x: Array, gradient: Array, with_scaling: bool) -> Evaluation:
        """Give the loss at `x`, and add its gradient to `gradient`."""
        size = self._layout.size
        chain, weights = self._edges.chain(x[size:], self.dtype), x[:size].astype(self.dtype)
        loss, curvature = -(self._observed * x[size:]).sum(), np.zeros(len(x) * with_scaling)
        gradient[size:] -= self._observed
        label_totals = np.zeros((2, chain.n_labels))
        shares = self._workers.map(
            lambda b: self._share(b, weights, chain, with_scaling), self._batches
        )
        for batch, share in zip(self._batches, shares, strict=True):
            loss += share.loss
            batch.block.add(share.gradient, gradient)
            gradient[size:] += share.edge_gradient
            if share.curvature:
                batch.block.add(share.curvature, curvature)
                curvature[size:] += share.expected_edges
                label_totals += share.label_totals[:, : chain.n_labels]
        if not with_scaling:
            return Evaluation(loss, None)
        counts, variances = label_totals
        curvature[size:] *= self._edges.doubts(variances / np.maximum(counts, 1e-30))
        return Evaluation(loss, self._scaling(np.maximum(curvature, 0), variances.max()))

    def _share(
        self, batch: _Batch, weights: Array, chain: Chain | Lattice, with_curvature: bool
    ) -> _Share:
        block, low, offsets, firsts, lasts, codes, sample_weight = batch
        scores = block.scores(weights)
        gold = _charge(scores, offsets, codes, sample_weight, self._costs)
        if not self._is_plain:
            restricted = self._y.restrict(scores, low)
            given = chain.forward_backward(restricted, offsets, sample_weight, True, overwrite=True)
            gold = (given.log_z * sample_weight).sum()
        free = chain.forward_backward(scores, offsets, sample_weight, True, overwrite=True)
        marginals, expected = free.marginals, self._edges.counts(free, firsts, lasts)

        curvature, totals = None, np.zeros((2, scores.shape[1]))
        if with_curvature:
            variances = np.empty_like(marginals)
            _variances(marginals, offsets, sample_weight, variances, totals)
            curvature = block.sums(variances, squared=True)
        if self._is_plain:
            _subtract_labels(marginals, offsets, codes, sample_weight)
            edge_gradient = expected
        else:
            marginals -= given.marginals
            edge_gradient = expected - self._edges.counts(given, firsts, lasts)
        loss = (free.log_z * sample_weight).sum() - gold
        return _Share(loss, block.sums(marginals), curvature, expected, edge_gradient, totals)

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


@kernel
def _charge(scores: Array, offsets: Array, codes: Array, weights: Array, costs: Array) -> float:
    """Take each certain label's cost off its score, and give the weighted sum of those scores."""
    gold = 0.0
    for s in range(len(weights)):
        for t in range(offsets[s], offsets[s + 1]):
            if codes[t] >= 0:
                if costs[codes[t]] != 0:
                    scores[t, codes[t]] -= costs[codes[t]]
                gold += weights[s] * scores[t, codes[t]]
    return gold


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
def _subtract_labels(marginals: Array, offsets: Array, codes: Array, weights: Array) -> None:
    for s in range(len(weights)):
        for t in range(offsets[s], offsets[s + 1]):
            marginals[t, codes[t]] -= weights[s]
