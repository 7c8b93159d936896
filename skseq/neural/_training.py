"""Training a network: Adam for its layers, and AdaGrad for the embeddings that a batch touches."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import RandomState
from scipy.special import entr
from torch import Tensor
from torch.nn import functional

from skseq._jit import Array, offsets_of
from skseq.corpus import PartialLabels, take_runs
from skseq.neural._inputs import Encoded
from skseq.neural._loss import Targets, on, path_loss
from skseq.neural._model import FIRST_MOMENT, LATEST, MEAN, SECOND_MOMENT, Model
from skseq.neural._network import Network, length_batches

# A longer sequence is trained on in pieces.
PIECE = 200

# On little data, batches shrink so that an epoch still has about this many.
_LEAST_BATCHES = 16


# A word or feature that has occurred n times is hidden with a chance of this over (this + n).
_HIDING = 0.5

# An embedding's first step, in learning rates. A given vector moves so many times less, so that
# it stays comparable with those of words that training lacks.
_EMBEDDING_RATE, _GIVEN_INERTIA = 50, 10

# The weights that predict are a mean over about this last share of the steps, or so many at most.
_MEAN_SHARE, _MEAN_STEPS = 0.1, 1000


class Settings(NamedTuple):
    """The parameters of `NeuralTagger` that decide a step."""

    batch_tokens: int
    learning_rate: float
    dropout: float
    max_norm: float
    device: torch.device


class Lessons(NamedTuple):
    """Labelled tokens, which `bounds` cuts into pieces of sequences that have these `weights`."""

    data: Encoded
    y: PartialLabels
    costs: Array
    bounds: Array
    weights: Array

    @classmethod
    def of(cls, data: Encoded, y: PartialLabels, costs: Array, weights: Array) -> "Lessons":
        """Cut long sequences evenly. Pieces without a label get no weight."""
        lengths = np.diff(y.offsets)
        ends = offsets_of(counts := -(-lengths // PIECE))
        owners = np.repeat(np.arange(len(counts)), counts)
        starts = (np.arange(ends[-1]) - ends[owners]) * lengths[owners] // counts[owners]
        bounds = np.append(y.offsets[owners] + starts, y.offsets[-1])
        weights = weights[owners] / weights.max() * (np.diff(y.ends[bounds]) > 0)
        return cls(
            data,
            y,
            costs,
            bounds,
            weights / np.average(weights, weights=np.diff(bounds) * (weights > 0)),
        )

    def labelled(self) -> Array:
        """List the pieces that count."""
        return np.flatnonzero(self.weights)

    def split(self, share: float, random: RandomState) -> tuple[Array, Array]:
        """Split off a share of those, with about that share of each one's rarest label."""
        pieces, rarest = random.permutation(self.labelled()), np.full(len(self.weights), np.inf)
        owners = np.searchsorted(self.bounds, self.y.tokens(), "right") - 1
        np.minimum.at(rarest, owners, np.bincount(self.y.codes)[self.y.codes])
        pieces = pieces[np.argsort(rarest[pieces], kind="stable")]
        n_held = int(np.clip(round(share * len(pieces)), 1, len(pieces) - 1))
        places = np.arange(1, n_held + 1) * len(pieces) // n_held - 1
        return np.delete(pieces, places), pieces[places]

    def entropy(self) -> float:
        """Give the loss for each token of a model that knows only how common each label is."""
        return float(entr(np.bincount(self.y.codes) / len(self.y.codes)).sum())

    def n_uncommon(self, pieces: Array) -> int:
        """Count some pieces' labels, other than the commonest of all."""
        codes = self.y.take(*take_runs(self.bounds, pieces)).codes
        return int(np.count_nonzero(codes != np.bincount(self.y.codes).argmax()))

    def targets(self, pieces: Array) -> tuple[Array, Targets]:
        """Give the tokens of some pieces, and what is known of them."""
        tokens, offsets = take_runs(self.bounds, pieces)
        y, margins = self.y.take(tokens, offsets), None
        given = y.restrict(np.zeros((len(tokens), len(y.classes))), 0)
        if self.costs.any():
            margins = np.append(self.costs, 0)[y.certain().codes, None] * (given < 0)
        starts, stops = (self._is_boundary(self.bounds[pieces + k]) for k in (0, 1))
        ends = offsets[:-1][starts], offsets[1:][stops] - 1
        return tokens, Targets(given, margins, offsets, self.weights[pieces], *ends)

    def _is_boundary(self, places: Array) -> Array:
        return self.y.offsets[np.searchsorted(self.y.offsets, places)] == places


class Trainer:
    """A model on its way through some lessons. It takes over the model's arrays."""

    def __init__(
        self, model: Model, lessons: Lessons, settings: Settings, random: RandomState
    ) -> None:
        self._model, self._lessons, self._settings, self._random = model, lessons, settings, random
        self._n_steps, device = model.n_steps, settings.device
        self._generator = torch.Generator(device).manual_seed(int(random.randint(2**31)))
        self._embeddings, self._notes = (torch.from_numpy(own).to(device) for own in model[4:6])
        self._weights = {k: torch.from_numpy(own).to(device) for k, own in model.weights.items()}
        self._network, self._mean = (
            Network(model.design, model.reader, len(model.classes)).with_values(
                {name: own[copy].data for name, own in self._weights.items()}
            )
            for copy in (LATEST, MEAN)
        )
        self._adam = torch.optim.Adam(
            self._network.parameters(), settings.learning_rate, (0.9, 0.99), foreach=True
        )
        for name, parameter in self._network.named_parameters():
            self._adam.state[parameter] = {
                "step": torch.tensor(float(model.n_steps), device="cpu"),
                "exp_avg": self._weights[name][FIRST_MOMENT],
                "exp_avg_sq": self._weights[name][SECOND_MOMENT],
            }

    def notice(self, pieces: Array) -> None:
        """Count the words or features of the pieces that it will learn from."""
        bags = self._lessons.data.bags[take_runs(self._lessons.bounds, pieces)[0]]
        self._notes[:, 1] += on(self._notes, np.bincount(bags.indices, minlength=bags.shape[1]))
        self._hiding = (_HIDING / (_HIDING + self._notes[:, 1])).numpy(force=True)
        # A token's features move together, so each moves less.
        crowd = max(bags.nnz / bags.shape[0], 1)
        self._rate = _EMBEDDING_RATE * self._settings.learning_rate / math.sqrt(crowd)

    def epoch(self, pieces: Array) -> float:
        """Learn from these pieces once, and give their loss for each token."""
        pieces = self._random.permutation(pieces)
        lengths = np.diff(self._lessons.bounds)[pieces]
        n_cells = min(self._settings.batch_tokens, math.ceil(lengths.sum() / _LEAST_BATCHES))
        batches, unit = length_batches(lengths, n_cells), max(n_cells, lengths.mean())
        order = self._random.permutation(len(batches))
        total = sum(self._step(pieces[batches[b]], unit) for b in order)
        return float(total / (lengths @ self._lessons.weights[pieces]))

    def held_out(self, pieces: Array) -> float:
        """Give the log-likelihood of other pieces, for each token."""
        lengths = np.diff(self._lessons.bounds)[pieces]
        with torch.no_grad():
            batches = length_batches(lengths, 4 * self._settings.batch_tokens)
            total = sum(self._loss(pieces[batch], False)[0].item() for batch in batches)
        return -float(total / (lengths @ self._lessons.weights[pieces]))

    def model(self) -> Model:
        """Copy the model as it now is."""
        weights = {name: own.numpy(force=True).copy() for name, own in self._weights.items()}
        rows, notes = (own.numpy(force=True).copy() for own in (self._embeddings, self._notes))
        return self._model._replace(
            embeddings=rows, notes=notes, weights=weights, n_steps=self._n_steps
        )

    def _loss(self, pieces: Array, is_training: bool) -> tuple[Tensor, Tensor, Tensor]:
        """Give the loss, and the numbers and values of the embeddings that it depends on."""
        (tokens, targets), data = self._lessons.targets(pieces), self._lessons.data
        bags, table = data.bags[tokens], self._embeddings
        if is_training:
            bags.data *= self._random.random_sample(bags.nnz) >= self._hiding[bags.indices]
        distinct, places = np.unique(bags.indices.astype(np.int64), return_inverse=True)
        rows = table[numbers := on(table, distinct)].requires_grad_(is_training)
        starts, values = on(table, bags.indptr[:-1].astype(np.int64)), on(table, bags.data)
        x = functional.embedding_bag(
            on(table, places), rows, starts, mode="sum", per_sample_weights=values
        )
        network = self._network if is_training else self._mean
        scores = network(x, data, tokens, targets.offsets, *[self._drop] * is_training)
        if not scores.isfinite().all():
            raise ValueError("training has diverged; lower learning_rate")
        steps, is_local = network.steps(self._model.allowed), self._model.design.output == "memm"
        targets = targets if is_training else targets._replace(margins=None)
        return path_loss(scores, steps, targets, is_local), numbers, rows

    def _drop(self, x: Tensor) -> Tensor:
        chances = torch.rand(x.shape, generator=self._generator, dtype=x.dtype, device=x.device)
        return x * ((chances >= self._settings.dropout) / (1 - self._settings.dropout)).to(x)

    def _step(self, pieces: Array, unit: float) -> float:
        loss, numbers, rows = self._loss(pieces, True)
        self._adam.zero_grad()
        (loss / unit).backward()
        torch.nn.utils.clip_grad_norm_([*self._network.parameters(), rows], self._settings.max_norm)
        self._adam.step()
        self._n_steps += 1
        with torch.no_grad():
            if rows.grad is not None:
                self._notes[numbers, 0] += rows.grad.square().mean(dim=1)
                roots = self._notes[numbers, :1].sqrt() + 1e-8
                roots *= _GIVEN_INERTIA ** self._notes[numbers, 2:]
                self._embeddings[numbers] = rows - self._rate * rows.grad / roots
            mix = 1 / min(1 + _MEAN_SHARE * self._n_steps, _MEAN_STEPS)
            for own in self._weights.values():
                own[MEAN].lerp_(own[LATEST], mix)
        return loss.item()
