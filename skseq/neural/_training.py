"""Training a network: Adam for its layers, and AdaGrad for the embeddings that a batch touches."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import RandomState
from torch import Tensor
from torch.nn import functional

from skseq._jit import Array
from skseq.corpus import take_runs
from skseq.neural._chunks import TrainingChunks
from skseq.neural._devices import tensor_like
from skseq.neural._loss import crf_loss, memm_loss
from skseq.neural._model import AVERAGE, FIRST_MOMENT, LATEST, SECOND_MOMENT, NeuralModel
from skseq.neural._network import TaggerNetwork, batches_by_length

# On little data, batches shrink so that an epoch still has about this many.
_MIN_BATCHES = 16

# A word or feature that has occurred n times is dropped with probability alpha / (alpha + n).
_WORD_DROPOUT_ALPHA = 0.5

# The embeddings' learning rate, as a multiple of the layers'.
_EMBEDDING_RATE = 50

# A pretrained vector's steps are divided by this, so that it stays comparable with the vectors of
# words that training lacks.
_PRETRAINED_DAMPING = 10.0

# The weights that predict are a running average over about this last share of the steps, or over
# this many at most.
_AVERAGED_SHARE, _MAX_AVERAGED_STEPS = 0.1, 1000


class StepOptions(NamedTuple):
    """The parameters of `NeuralTagger` that decide a training step."""

    batch_tokens: int
    learning_rate: float
    dropout: float
    max_norm: float
    device: torch.device


class NetworkTrainer:
    """Trains a model on some of the chunks. It overwrites the model's arrays."""

    def __init__(
        self,
        model: NeuralModel,
        chunks: TrainingChunks,
        options: StepOptions,
        random: RandomState,
    ) -> None:
        self._model, self._chunks, self._options, self._random = model, chunks, options, random
        self._n_steps = model.n_steps
        self._generator = torch.Generator(options.device).manual_seed(int(random.randint(2**31)))

        def to_device(array: Array) -> Tensor:
            return torch.from_numpy(array).to(options.device)

        self._embeddings = to_device(model.embeddings)
        self._squared_gradients = to_device(model.squared_gradients)
        damping = np.where(model.is_pretrained, _PRETRAINED_DAMPING, 1)
        self._damping = tensor_like(self._embeddings, damping)
        self._weights = {name: to_device(stack) for name, stack in model.weights.items()}
        self._network = self._build_network(LATEST)
        self._averaged_network = self._build_network(AVERAGE)
        self._adam = torch.optim.Adam(
            self._network.parameters(), options.learning_rate, (0.9, 0.99), foreach=True
        )
        for name, parameter in self._network.named_weights().items():
            self._adam.state[parameter] = {
                "step": torch.tensor(float(model.n_steps), device="cpu"),
                "exp_avg": self._weights[name][FIRST_MOMENT],
                "exp_avg_sq": self._weights[name][SECOND_MOMENT],
            }

    def set_training_chunks(self, indices: Array) -> None:
        """Choose the chunks that each epoch learns from, and count their words or features."""
        self._training = indices
        tokens, _ = take_runs(self._chunks.offsets, indices)
        bags = self._chunks.data.bags[tokens]
        counts = np.bincount(bags.indices, minlength=bags.shape[1]).astype(np.float32)
        self._counts = self._model.counts + counts
        alpha = _WORD_DROPOUT_ALPHA
        self._word_dropout = alpha / (alpha + self._counts)
        # A token's features move together, so each moves less.
        features_per_token = max(bags.nnz / bags.shape[0], 1)
        rate = _EMBEDDING_RATE * self._options.learning_rate
        self._embedding_rate = rate / math.sqrt(features_per_token)

    def run_epoch(self) -> float:
        """Learn from the training chunks once, and give their loss per token."""
        shuffled = self._random.permutation(self._training)
        lengths = np.diff(self._chunks.offsets)[shuffled]
        batch_tokens = min(self._options.batch_tokens, math.ceil(lengths.sum() / _MIN_BATCHES))
        batches = batches_by_length(lengths, batch_tokens)
        typical_tokens = max(batch_tokens, lengths.mean())
        order = self._random.permutation(len(batches))
        total = sum(self._step(shuffled[batches[b]], typical_tokens) for b in order)
        return float(total / (lengths @ self._chunks.weights[shuffled]))

    def log_likelihood(self, indices: Array) -> float:
        """Give the log-likelihood per token of some chunks, under the averaged weights."""
        lengths = np.diff(self._chunks.offsets)[indices]
        batches = batches_by_length(lengths, 4 * self._options.batch_tokens)
        with torch.no_grad():
            losses = (self._loss(indices[batch], is_training=False) for batch in batches)
            total = sum(loss.item() for loss, _, _ in losses)
        return -float(total / (lengths @ self._chunks.weights[indices]))

    def snapshot(self) -> NeuralModel:
        """Copy the model as it now is."""
        return self._model._replace(
            weights={name: _to_numpy(stack) for name, stack in self._weights.items()},
            embeddings=_to_numpy(self._embeddings),
            squared_gradients=_to_numpy(self._squared_gradients),
            counts=self._counts,
            n_steps=self._n_steps,
        )

    def _build_network(self, which: int) -> TaggerNetwork:
        """Give a network whose weights are views of one array of each stack."""
        model = self._model
        network = TaggerNetwork(model.architecture, model.indexer, len(model.classes))
        network.set_weights({name: stack[which].data for name, stack in self._weights.items()})
        return network

    def _loss(self, batch: Array, is_training: bool) -> tuple[Tensor, Tensor, Tensor]:
        """Give some chunks' loss, and the rows and values of the embeddings that it depends on."""
        data, table = self._chunks.data, self._embeddings
        tokens, targets = self._chunks.targets(batch)
        bags = data.bags[tokens]
        if is_training:
            bags.data *= self._random.random_sample(bags.nnz) >= self._word_dropout[bags.indices]
        distinct, inverse = np.unique(bags.indices.astype(np.int64), return_inverse=True)
        rows = tensor_like(table, distinct)
        embeddings = table[rows].requires_grad_(is_training)
        embedded = functional.embedding_bag(
            tensor_like(table, inverse),
            embeddings,
            offsets=tensor_like(table, bags.indptr[:-1].astype(np.int64)),
            mode="sum",
            per_sample_weights=tensor_like(table, bags.data),
        )

        if is_training:
            network, dropout = self._network, self._dropout
        else:
            network, dropout = self._averaged_network, None
        scores = network(embedded, data, tokens, targets.offsets, dropout)
        if not scores.isfinite().all():
            raise ValueError("training has diverged; lower learning_rate")
        loss_function = memm_loss if self._model.architecture.output == "memm" else crf_loss
        loss = loss_function(scores, network.transition_scores(self._model.allowed), targets)
        return loss, rows, embeddings

    def _dropout(self, x: Tensor) -> Tensor:
        rate = self._options.dropout
        uniform = torch.rand(x.shape, generator=self._generator, dtype=x.dtype, device=x.device)
        return x * ((uniform >= rate) / (1 - rate)).to(x)

    def _step(self, batch: Array, typical_tokens: float) -> float:
        """Update the weights on some chunks, and give their loss."""
        loss, rows, embeddings = self._loss(batch, is_training=True)
        self._adam.zero_grad()
        (loss / typical_tokens).backward()
        parameters = [*self._network.parameters(), embeddings]
        torch.nn.utils.clip_grad_norm_(parameters, self._options.max_norm)
        self._adam.step()
        self._n_steps += 1
        with torch.no_grad():
            if embeddings.grad is not None:
                self._squared_gradients[rows] += embeddings.grad.square().mean(dim=1)
                divisors = (self._squared_gradients[rows].sqrt() + 1e-8) * self._damping[rows]
                update = self._embedding_rate * embeddings.grad / divisors[:, None]
                self._embeddings[rows] = embeddings - update
            n_averaged = min(1 + _AVERAGED_SHARE * self._n_steps, _MAX_AVERAGED_STEPS)
            for stack in self._weights.values():
                stack[AVERAGE].lerp_(stack[LATEST], 1 / n_averaged)
        return loss.item()


def _to_numpy(tensor: Tensor) -> Array:
    return tensor.numpy(force=True).copy()
