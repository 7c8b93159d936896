"""Training a model of trees by stochastic gradient."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.random import RandomState

from skseq._jit import Array, offsets_of
from skseq.corpus import take_runs
from skseq.learn import FTRLProximal, OptimizeResult, Penalty, Workers
from skseq.nlp._parsing.hashing import N_VARIANTS
from skseq.nlp._parsing.heads import HeadModel, Piece, cut_pieces, head_rows
from skseq.nlp._parsing.parts import Parts
from skseq.nlp._parsing.trees import best_tree
from skseq.nlp._parsing.words import Sentences

# The table has a place for each training word and template up to `_ROOMY`, and then fewer.
_LEAST_PLACES, _ROOMY, _CROWDING, _MOST_PLACES = 1 << 16, 1 << 21, 7, 1 << 24

# An epoch takes about this many steps, and a step's sentences are shared among threads in pieces.
_STEPS, _PIECES = 64, 4

# About the number of features of a word's parts, which `FTRLProximal` needs to know.
_CROWD = 200


def projectivised(heads: Array, offsets: Array) -> Array:
    """Give the projective trees that keep most arcs, with new ones as short as can be."""
    found = heads.copy()
    for low, high in pairwise(np.unique(offsets).tolist()):
        places = np.arange(high - low + 1)
        scores = -np.abs(places - places[:, None]) / len(places) ** 2
        scores[places[1:], heads[low:high]] = 1 + (heads[low:high] == 0)
        found[low:high] = best_tree(scores, projective=True)
    return found


def training_steps(
    sentences: Sentences, heads: Array, weights: Array, random: RandomState
) -> list[list[Piece]]:
    """Deal the sentences out at random into the steps of an epoch."""
    sizes = np.diff(sentences.starts)
    order, offsets = (
        random.permutation(np.flatnonzero(weights * (sizes - 1))),
        offsets_of(sizes - 1),
    )

    def piece(chosen: Array) -> Piece:
        own = sentences.take(chosen)
        rows = head_rows(heads[take_runs(offsets, chosen)[0]], own.starts)
        return Piece(own, None, rows, weights[chosen])

    return [
        [piece(step[run]) for run in cut_pieces(sizes[step], min(_PIECES, 1 + len(step) // 16))]
        for step in np.array_split(order, min(_STEPS, 1 + len(order) // 8))
    ]


class _TreeLoss:
    """The negative log-likelihood of trees, by Bethe's estimate if there are pairs."""

    dtype = np.dtype(np.float32)

    def __init__(
        self, model: HeadModel, steps: list[list[Piece]], c2: float, workers: Workers
    ) -> None:
        self._model, self._steps, self._workers, self.n_batches = model, steps, workers, len(steps)
        n_words = sum(len(piece.heads) for step in steps for piece in step)
        n_features = n_words * sum(table.shape[1] for table in model.templates)
        wanted = max(_LEAST_PLACES, min(n_features, _ROOMY), n_features // _CROWDING)
        size = min(1 << (wanted - 1).bit_length(), _MOST_PLACES) + N_VARIANTS
        self.usual = np.ones(len(model.weights) or size, self.dtype)
        self.penalty = Penalty(0.0, c2, self.usual)

    def batch_loss_gradient(self, batch: int, x: Array, gradient: Array) -> float:
        """Give one step's loss at `x`, and add its gradient to `gradient`."""
        model, total = self._model, 0.0

        def of_piece(piece: Piece) -> tuple[Parts, float, Array]:
            parts = Parts(piece.sentences, piece.arcs, model.templates)
            scores = parts.scores(x)
            log_z, beliefs = parts.infer(scores, model.projective, model.n_sweeps)
            weights, counts = parts.spread(piece.weights), parts.counts(piece.heads)
            loss = (log_z * piece.weights).sum() - (scores * weights)[counts].sum()
            return parts, float(loss), (beliefs - counts) * weights

        for parts, loss, residuals in self._workers.map(of_piece, self._steps[batch]):
            parts.add_gradient(gradient, residuals)
            total += loss
        return total


def train(
    model: HeadModel,
    steps: list[list[Piece]],
    c2: float,
    schedule: tuple[int, float, Callable[[float], bool]],
    random: RandomState,
    workers: Workers,
) -> OptimizeResult:
    """Descend for `max_iter` epochs, or until one gains less than `tol` of the first one's loss."""
    (max_iter, tol, show), loss = schedule, _TreeLoss(model, steps, c2, workers)
    losses: list[float] = []

    def has_settled(value: float, _: Array) -> bool:
        losses.append(value)
        show(value)
        return len(losses) > 1 and losses[-2] - value <= tol * abs(losses[0])

    start = np.zeros(len(loss.usual), loss.dtype)
    start[: len(model.weights)] = model.weights
    descent = FTRLProximal(loss, loss.penalty, loss.usual, _CROWD, start)
    return descent.minimize(random, max_iter, 0, has_settled)
