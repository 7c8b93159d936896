"""Training a model of trees by stochastic gradient descent."""

from collections.abc import Callable
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.random import RandomState

from skseq._jit import Array, offsets_of
from skseq.corpus import take_runs
from skseq.learn import FTRLProximal, OptimizeResult, Penalty, Workers
from skseq.nlp._parsing.hashing import N_VARIANTS
from skseq.nlp._parsing.heads import HeadModel, SentenceBlock, block_slices, head_rows
from skseq.nlp._parsing.lexicon import Sentences
from skseq.nlp._parsing.parts import Parts
from skseq.nlp._parsing.trees import best_tree

# A mini-batch is shared among threads in blocks.
MiniBatch: TypeAlias = list[SentenceBlock]
_MAX_BATCHES = 64
_BLOCKS_PER_BATCH = 4

# The hash table has a bucket for each training word and template, up to `_ROOMY_BUCKETS`. It grows
# past that only to keep to `_MAX_LOAD` of them in a bucket.
_MIN_BUCKETS, _ROOMY_BUCKETS, _MAX_BUCKETS = 1 << 16, 1 << 21, 1 << 24
_MAX_LOAD = 7

# About the number of binary features of one word's parts, which sets the size of a step.
_MEAN_SQUARED_NORM = 200


def projectivise(heads: Array, offsets: Array) -> Array:
    """Give the projective trees that keep most arcs. New arcs are as short as possible."""
    projective_heads = heads.copy()
    for low, high in pairwise(np.unique(offsets).tolist()):
        positions = np.arange(high - low + 1)
        scores = -np.abs(positions - positions[:, None]) / len(positions) ** 2
        scores[positions[1:], heads[low:high]] = np.where(heads[low:high] == 0, 2, 1)
        projective_heads[low:high] = best_tree(scores, projective=True)
    return projective_heads


def make_batches(
    sentences: Sentences, heads: Array, sample_weight: Array, random: RandomState
) -> list[MiniBatch]:
    """Split the sentences that have words and weight into random mini-batches."""
    sizes = np.diff(sentences.starts)  # with the root
    word_offsets = offsets_of(sizes - 1)

    def make_block(indices: Array) -> SentenceBlock:
        selected = sentences.take(indices)
        words, _ = take_runs(word_offsets, indices)
        gold_heads = head_rows(heads[words], selected.starts)
        return SentenceBlock(selected, gold_heads=gold_heads, sample_weight=sample_weight[indices])

    shuffled = random.permutation(np.flatnonzero(sample_weight * (sizes - 1)))
    batches = []
    for batch in np.array_split(shuffled, min(_MAX_BATCHES, 1 + len(shuffled) // 8)):
        n_blocks = min(_BLOCKS_PER_BATCH, 1 + len(batch) // 16)
        batches.append([make_block(batch[part]) for part in block_slices(sizes[batch], n_blocks)])
    return batches


def zero_weights(templates: list[Array], batches: list[MiniBatch]) -> Array:
    """Give a hash table of weights whose size suits the training data."""
    n_words = sum(len(block.gold_heads) for batch in batches for block in batch)
    n_features = n_words * sum(table.shape[1] for table in templates)
    wanted = max(_MIN_BUCKETS, min(n_features, _ROOMY_BUCKETS), n_features // _MAX_LOAD)
    n_buckets = min(1 << (wanted - 1).bit_length(), _MAX_BUCKETS)
    return np.zeros(n_buckets + N_VARIANTS, np.float32)


class TreeLoss:
    """The negative log-likelihood of trees. With pairs of arcs, log Z is the Bethe estimate.

    loss     = sum_s sample_weight[s] * (log Z(x_s) - score(x_s, gold tree))
    gradient = expected feature counts - gold feature counts
    """

    dtype = np.dtype(np.float32)

    def __init__(self, model: HeadModel, batches: list[MiniBatch], workers: Workers) -> None:
        self._model, self._batches, self._workers = model, batches, workers
        self.n_batches = len(batches)

    def batch_loss_gradient(self, batch: int, x: Array, gradient: Array) -> float:
        """Give one mini-batch's loss at the weights `x`, and add its gradient to `gradient`."""
        templates, options = self._model.templates, self._model.options

        def block_loss(block: SentenceBlock) -> tuple[Parts, float, Array]:
            parts = Parts(block.sentences, block.arcs, templates)
            scores = parts.scores(x)
            log_z, beliefs = parts.infer(scores, options.projective, options.max_sweeps)
            part_weights = parts.repeat_by_sentence(block.sample_weight)
            is_gold = parts.in_tree(block.gold_heads)
            loss = (log_z * block.sample_weight).sum() - (scores * part_weights)[is_gold].sum()
            return parts, float(loss), (beliefs - is_gold) * part_weights

        total = 0.0
        for parts, loss, residuals in self._workers.map(block_loss, self._batches[batch]):
            parts.add_gradient(gradient, residuals)
            total += loss
        return total


def fit_head_model(
    model: HeadModel,
    batches: list[MiniBatch],
    *,
    c2: float,
    max_iter: int,
    tol: float,
    show_loss: Callable[[float], object],
    random: RandomState,
    workers: Workers,
) -> OptimizeResult:
    """Train from the model's weights until an epoch gains less than `tol` of the first's loss."""
    losses: list[float] = []

    def has_converged(loss: float, _: Array) -> bool:
        losses.append(loss)
        show_loss(loss)
        return len(losses) > 1 and losses[-2] - loss <= tol * abs(losses[0])

    feature_values = np.ones(len(model.weights), TreeLoss.dtype)  # all features are binary
    solver = FTRLProximal(
        TreeLoss(model, batches, workers),
        Penalty(0.0, c2, feature_values),
        feature_values,
        _MEAN_SQUARED_NORM,
        start=model.weights,
    )
    return solver.minimize(random, max_iter, 0, has_converged)
