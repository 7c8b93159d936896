"""A negative log-likelihood over linear scores, and its gradient, summed over blocks of tokens."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from skseq._jit import Array, as_input, kernel
from skseq.learn import Evaluation, Penalty, cut_blocks
from skseq.linear._block import Block, Sums
from skseq.linear._task import Task

# The most that one step may change a weight's usual part in a score. Longer steps are nearly
# always refused, and are slow to try because their scores underflow.
MAX_MOVE = 10.0


class Part(NamedTuple):
    """A block of tokens from `low` on, with a weight for each of its sequences.

    `targets` holds each token's certain label or -1 and, if all are certain, any column of its
    pair. Then `observed` lists the edge weights on those paths, and their counts.
    """

    block: Block
    low: int
    offsets: Array
    sample_weight: Array
    targets: list[Array]
    observed: tuple[Array, Array]


class Expected(NamedTuple):
    """Weighted sums over labellings: of log Z, and of the use of each column and edge weight."""

    log_z: float
    marginals: Array
    edges: Array


class _Share(NamedTuple):
    """One block's part of the sums. `label_totals` holds expected counts, then variances."""

    loss: float
    gradient: Sums
    curvature: Sums | None
    expected_edges: Array
    edge_gradient: Array
    label_totals: Array


class Loss(ABC):
    """Sum over sequences of ``-sample_weight * log P(the labels that are known)``.

    The gradient is the features' expected counts, less their expected counts given the labels.
    The task's costs make it the softmax margin of Gimpel and Smith (2010).

    `dtype` is the least precision of a pass, `reach` the least usual value that the scaling
    believes, and `blocks` the ranges of sequences to sum over.
    """

    def __init__(
        self,
        task: Task,
        c1: float,
        c2: float,
        dtype: DTypeLike,
        reach: float,
        blocks: list[tuple[int, int]] | None = None,
    ) -> None:
        (corpus, self._y, sample_weight), layout, edges, costs, self._workers, shards = task
        self._shards = shards and shards.map(type(self), c1, c2, dtype, reach)
        self._layout, self._edges, self._costs = layout, edges, as_input(costs, np.float64)
        self._is_complete = self._y.is_complete
        self.dtype = np.dtype(np.float64 if self._needs_float64() else dtype)
        self._task, self._weights_of_penalty, self._reach = task, (c1, c2), reach

        self._labels = labels = self._y.certain()
        targets, steps = [labels.codes], np.zeros((len(labels.codes), 0), np.int32)
        if self._is_complete:
            steps = edges.along(labels)
            if len(edges.column_pairs):
                targets.append(edges.column_of()[tuple(labels.history(2).T)])
        features = layout.features_of(corpus)

        def prepare(sequences: tuple[int, int]) -> Part:
            first, last = sequences
            low, high = int(corpus.offsets[first]), int(corpus.offsets[last])
            block = Block(corpus, features, layout, low, high, self.dtype)
            offsets = as_input(corpus.offsets[first : last + 1] - low, np.int64)
            weights = as_input(sample_weight[first:last], np.float64)
            by_step = np.repeat(weights, np.diff(offsets) * steps.shape[1])
            counts = np.bincount(steps[low:high].ravel() + 1, by_step)[1:]
            own = [as_input(codes[low:high], np.int32) for codes in targets]
            observed = np.flatnonzero(counts), counts[counts != 0]
            return Part(block, low, offsets, weights, own, observed)

        blocks = blocks or cut_blocks(corpus.offsets, edges.width)
        self._parts, self.n_parts = list(self._workers.map(prepare, blocks)), len(blocks)

    # A shard never needs these three, which are as large as the weights.

    @cached_property
    def penalty(self) -> Penalty:
        """The penalty, which an optimiser adds."""
        units = self._task.units()
        units[self._layout.size :] = self._edges.is_penalised
        return Penalty(*self._weights_of_penalty, units)

    @cached_property
    def usual(self) -> Array:
        """The usual value that multiplies each weight."""
        return self._task.usual_values(self._reach)

    @cached_property
    def sensitivity(self) -> Array:
        """One over the most that a step may change each weight."""
        return self.usual / MAX_MOVE

    @abstractmethod
    def _needs_float64(self) -> bool:
        """Say whether the inference that this model needs lacks float32."""

    @abstractmethod
    def _engine(self, edge_weights: Array) -> Any:
        """Prepare what inference needs for all blocks."""

    @abstractmethod
    def _expect(self, part: Part, scores: Array, engine: Any) -> Expected:
        """Sum over what the model might have said, where every label is certain."""

    @abstractmethod
    def _expect_hidden(self, part: Part, scores: Array, engine: Any) -> tuple[Expected, Expected]:
        """Sum over what the model might have said, and over the labellings that fit."""

    def evaluate(self, x: Array, gradient: Array, with_scaling: bool) -> Evaluation:
        """Give the loss at `x`, and add its gradient to `gradient`."""
        size = self._layout.size
        point = x.astype(self.dtype), x[size:], with_scaling
        loss, _, curvature, (counts, variances) = self._sums(*point, gradient)
        if self._shards:
            loss, more, curvature, (counts, variances) = self._shards.total(Loss._sums, *point)
            gradient += more
        if not with_scaling:
            return Evaluation(loss, None)
        curvature[size:] *= self._edges.doubts(variances / np.maximum(counts, 1e-30))
        return Evaluation(loss, self._scaling(np.maximum(curvature, 0), variances.max()))

    def _sums(
        self, weights: Array, edge_weights: Array, with_scaling: bool, gradient: Array | None = None
    ) -> tuple[float, Array, Array, Array]:
        """Sum over our blocks the loss and the gradient, and if asked the curvature and labels."""
        gradient = np.zeros(len(weights)) if gradient is None else gradient
        engine, loss, curvature = (
            self._engine(edge_weights),
            0.0,
            np.zeros(len(weights) * with_scaling),
        )
        label_totals = np.zeros((2, self._edges.n_labels))
        shares = self._workers.map(
            lambda part: self._share(part, weights, edge_weights, engine, with_scaling), self._parts
        )
        for part, share in zip(self._parts, shares, strict=True):
            loss += self._add(part, share, gradient)
            if share.curvature:
                part.block.add(share.curvature, curvature)
                curvature[self._layout.size :] += share.expected_edges
                label_totals += share.label_totals[:, : self._edges.n_labels]
        return loss, gradient, curvature, label_totals

    def evaluate_part(self, index: int, x: Array, gradient: Array) -> float:
        """Do the same for one block, with vectors of our `dtype`."""
        part, edge_weights = self._parts[index], x[self._layout.size :].astype(np.float64)
        share = self._share(part, x, edge_weights, self._engine(edge_weights), False)
        return self._add(part, share, gradient)

    def _add(self, part: Part, share: _Share, gradient: Array) -> float:
        part.block.add(share.gradient, gradient)
        gradient[self._layout.size :] += share.edge_gradient
        return share.loss

    def _share(
        self, part: Part, weights: Array, edge_weights: Array, engine: Any, with_curvature: bool
    ) -> _Share:
        block, _, offsets, sample_weight, targets, (steps, counts) = part
        scores, given = block.scores(weights), None
        gold = sum(_charge(scores, offsets, own, sample_weight, self._costs) for own in targets)
        if self._is_complete:
            free = self._expect(part, scores, engine)
            gold += (edge_weights[steps] * counts).sum()
        else:
            free, given = self._expect_hidden(part, scores, engine)
            gold = given.log_z

        marginals, curvature, totals = free.marginals, None, np.zeros((2, scores.shape[1]))
        if with_curvature:
            variances = np.empty_like(marginals)
            _variances(marginals, offsets, sample_weight, variances, totals)
            curvature = block.sums(variances, squared=True)
        if given:
            marginals -= given.marginals
            edge_gradient = free.edges - given.edges
        else:
            for own in targets:
                _subtract_labels(marginals, offsets, own, sample_weight)
            edge_gradient = free.edges.copy()
            edge_gradient[steps] -= counts
        loss = free.log_z - gold
        return _Share(loss, block.sums(marginals), curvature, free.edges, edge_gradient, totals)

    def _scaling(self, curvature: Array, bias_curvature: float) -> Array:
        """Go half way to Newton's diagonal: features overlap so much that all the way is slower.

        The square root is taken in units of a feature's usual value. Outliers can still make a
        weight far stiffer than a bias would be, and such a weight is slowed in proportion.
        """
        damping = max(2 * self.penalty.c2, 0.02)
        floor = damping * self.usual**2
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
                if codes[t] < len(costs) and costs[codes[t]] != 0:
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
