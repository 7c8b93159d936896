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


class _PathSums(torch.autograd.Function):
    """The weighted log Z of all paths, if asked for, less that of the paths that fit the labels."""

    @staticmethod
    def forward(
        ctx: Any, scores: Tensor, table: Tensor, targets: "Targets", with_all: bool
    ) -> Tensor:
        given, margins, offsets, weights, firsts, lasts = targets
        # In float64, since the loss is a small difference of large sums.
        steps, rows = (np.array(own.cpu().double().numpy(force=True)) for own in (table, scores))
        rows[firsts] += steps[-1, :-1]
        rows[lasts] += steps[:-1, -1]
        chain, used = Chain(steps[:-1, :-1]), weights != 0
        loss, marginals, counts = 0.0, np.zeros(rows.shape), np.zeros(steps.shape)
        for sign, shift in [(-1, given), (1, 0 if margins is None else margins)][: 1 + with_all]:
            found = chain.forward_backward(rows + shift, offsets, weights, count_pairs=True)
            loss += sign * (found.log_z[used] @ weights[used])
            marginals += sign * found.marginals
            counts[:-1, :-1] += sign * np.asarray(found.pair_counts)
        counts[-1, :-1], counts[:-1, -1] = (marginals[own].sum(axis=0) for own in (firsts, lasts))
        ctx.slopes = torch.from_numpy(marginals).to(scores), torch.from_numpy(counts).to(table)
        return scores.new_tensor(loss)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        return slope * ctx.slopes[0], slope * ctx.slopes[1], None, None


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
    rows = scores.flatten(0, 1).index_select(0, on(scores, tokens))
    return path_loss(rows.to(torch.promote_types(rows.dtype, torch.float32)), table, targets)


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
    if not is_local:
        return _PathSums.apply(scores, table, targets, True)

    _, margins, offsets, weights, firsts, lasts = targets
    steps, free = table[:-1, :-1], _at(_at(scores, firsts, table[-1, :-1]), lasts, table[:-1, -1])
    free = free if margins is None else free + on(free, margins)
    # As in `LocalSoftmax.normalised`, a choice's log Z is charged for entering the state before it.
    free, inner = free.clamp(min=_VERY_LOW), np.delete(np.arange(len(scores)), offsets[:-1])
    charges = (free[on(free, inner), None] + steps.clamp(min=_VERY_LOW)).logsumexp(dim=2)
    charged = scores.index_add(0, on(free, inner - 1), -charges)
    opening = free[on(free, offsets[:-1])].logsumexp(dim=1) @ on(free, weights)
    return opening + _PathSums.apply(charged, table, targets, False)
