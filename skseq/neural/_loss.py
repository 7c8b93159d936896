"""Losses on chains, whose sums over paths are the chain kernels'."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from skseq._jit import Array
from skseq.chain import Chain

# Stands for -inf inside a softmax, where a row of -inf would have no gradient.
_VERY_LOW = -1e4


class _LogPartition(torch.autograd.Function):
    """The weighted sum of log Z, whose gradients are the expected labels and steps."""

    @staticmethod
    def forward(
        ctx: Any, scores: Tensor, transitions: Tensor, offsets: Array, weights: Array
    ) -> Tensor:
        chain = Chain(transitions.numpy(force=True))
        found = chain.forward_backward(scores.numpy(force=True), offsets, weights, count_pairs=True)
        ctx.expected = [
            torch.from_numpy(np.asarray(own)).to(like)
            for own, like in ((found.marginals, scores), (found.pair_counts, transitions))
        ]
        return scores.new_tensor(found.log_z[weights != 0] @ weights[weights != 0])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        return slope * ctx.expected[0], slope * ctx.expected[1], None, None


def chain_loss(scores: Tensor, labels: Any, lengths: Any, table: Tensor) -> Tensor:
    """Give a CRF's negative log-likelihood, summed over a batch, for a torch model of your own.

    Parameters
    ----------
    scores : Tensor of shape (n_sequences, n_tokens, n_labels)
    labels : Tensor of shape (n_sequences, n_tokens)
        The numbers of the right labels; a negative one is unknown, and is summed out.
    lengths : array-like of shape (n_sequences,)
        What lies past a sequence's length is padding.
    table : Tensor of shape (n_labels + 1, n_labels + 1)
        Scores of steps from the row's label to the column's, where the last of each is the
        boundary. -inf forbids a step.

    Returns
    -------
    Tensor of shape ()

    Examples
    --------
    >>> loss = chain_loss(torch.zeros(1, 3, 2), torch.tensor([[0, 1, 0]]), [2], torch.zeros(3, 3))
    >>> round(loss.exp().item(), 3)
    4.0
    """
    labels, lengths = (torch.as_tensor(own).numpy(force=True) for own in (labels, lengths))
    if not (
        scores.ndim == 3
        and (labels.shape, lengths.shape) == (scores.shape[:2], scores.shape[:1])
        and table.shape == (scores.shape[2] + 1,) * 2
    ):
        shapes = ", ".join(str(tuple(own.shape)) for own in (scores, labels, lengths, table))
        raise ValueError(
            f"expected the shapes (b, t, k), (b, t), (b,), (k + 1, k + 1), got {shapes}"
        )
    if lengths.dtype.kind not in "iu" or not ((lengths >= 0) & (lengths <= scores.shape[1])).all():
        raise ValueError(f"lengths must be integers from 0 to {scores.shape[1]}")
    tokens = np.flatnonzero(np.arange(scores.shape[1]) < lengths[:, None])
    codes, n_labels = labels.reshape(-1, 1)[tokens], scores.shape[2]
    if codes.dtype.kind not in "iu" or codes.max(initial=0) >= n_labels:
        raise ValueError(f"labels must be integers below {n_labels}")
    given = np.where((codes < 0) | (codes == np.arange(n_labels)), 0, -np.inf)
    offsets = np.append(0, np.cumsum(lengths[lengths > 0]))
    targets = Targets(
        given, None, offsets, np.ones(len(offsets) - 1), offsets[:-1], offsets[1:] - 1
    )
    # The loss is a small difference of large sums.
    rows = scores.flatten(0, 1).index_select(0, on(scores, tokens)).cpu().double()
    loss = path_loss(rows, table.cpu().double(), targets)
    return loss.to(scores.device, torch.promote_types(scores.dtype, torch.float32))


class Targets(NamedTuple):
    """What is known of some pieces of sequences, laid end to end.

    `given` is -inf for the labels ruled out, and `margins` are what wrong labels must lose by.
    `firsts` and `lasts` are the tokens at which whole sequences start and stop.
    """

    given: Array
    margins: Array | None
    offsets: Array
    weights: Array
    firsts: Array
    lasts: Array


def on(like: Tensor, array: Array) -> Tensor:
    """Put an array on another tensor's device, and unless it holds integers give it that type."""
    return torch.tensor(
        array, dtype=like.dtype if array.dtype.kind == "f" else None, device=like.device
    )


def _at(scores: Tensor, tokens: Array, row: Tensor) -> Tensor:
    return scores.index_add(0, on(scores, tokens), row.expand(len(tokens), -1))


def path_loss(scores: Tensor, table: Tensor, targets: Targets, is_local: bool = False) -> Tensor:
    """Give the weighted -log P(labels), normalised over paths or else at each token."""
    given, margins, offsets, weights, firsts, lasts = targets
    steps = table[:-1, :-1]
    scores = _at(_at(scores, firsts, table[-1, :-1]), lasts, table[:-1, -1])
    free = scores if margins is None else scores + on(scores, margins)
    fitting = scores + on(scores, given)
    if not is_local:
        log_z = _LogPartition.apply(free, steps, offsets, weights)
        return log_z - _LogPartition.apply(fitting, steps, offsets, weights)
    # As in `Choices.normalised`, a choice's log Z is charged for entering the state before it.
    free, inner = free.clamp(min=_VERY_LOW), np.delete(np.arange(len(scores)), offsets[:-1])
    charges = (free[on(free, inner), None] + steps.clamp(min=_VERY_LOW)).logsumexp(dim=2)
    fitting = fitting.index_add(0, on(free, inner - 1), -charges)
    opening = free[on(free, offsets[:-1])].logsumexp(dim=1) @ on(free, weights)
    return opening - _LogPartition.apply(fitting, steps, offsets, weights)
