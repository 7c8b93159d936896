"""A network's values as arrays, and scoring with them."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import RandomState

from skseq._jit import Array, padded
from skseq.chain import Chain, LocalSoftmax
from skseq.corpus import take_runs
from skseq.neural._inputs import Encoded, Features, Words
from skseq.neural._network import Design, Network, length_batches

# Each weight is kept four times: the mean that predicts, its latest value, and Adam's two moments.
MEAN, LATEST, FIRST_MOMENT, SECOND_MOMENT = np.arange(4)

MAX_WEIGHTS = 1_000_000_000

_BATCH_CELLS = 4096


class Model(NamedTuple):
    """All that a neural tagger has learnt.

    `embeddings` has a row for each of the reader's words or features. `notes` has, for each row,
    the sum of its squared gradients, the number of times that it has occurred, and 1 if it began as
    a given vector.
    """

    design: Design
    reader: Words | Features
    classes: Array
    allowed: Array
    embeddings: Array
    notes: Array
    weights: dict[str, Array]
    n_steps: int

    @classmethod
    def start(
        cls,
        design: Design,
        reader: Words | Features,
        labels: tuple[Array, Array],
        random: RandomState,
        earlier: "Model | None",
    ) -> "Model":
        """Draw weights for the classes and their allowed steps, but keep an earlier model's."""
        (classes, allowed), n_rows = labels, reader.shape[0]
        network = Network(design, reader, len(classes))
        n_weights = n_rows * design.embedding_size + 4 * sum(
            p.numel() for p in network.parameters()
        )
        if n_weights > MAX_WEIGHTS:
            raise ValueError(
                f"the model would hold {n_weights:,} values; the limit is {MAX_WEIGHTS:,}"
            )
        drawn = network.starting_values(random)
        weights = {name: np.stack([own, own, 0 * own, 0 * own]) for name, own in drawn.items()}
        rows, notes = (np.zeros((n_rows, n), np.float32) for n in (design.embedding_size, 3))
        if earlier is None:
            return cls(design, reader, classes, allowed, rows, notes, weights, 0)
        rows[: len(earlier.notes)], notes[: len(earlier.notes)] = earlier.embeddings, earlier.notes
        index = {label: i for i, label in enumerate(classes)}
        old = np.flatnonzero([label in index for label in earlier.classes])
        new = np.array([index[label] for label in earlier.classes[old]], np.int64)
        for name, own in earlier.weights.items():
            if name == "table":
                new_cells, old_cells = (
                    np.ix_(np.arange(4), *[np.append(k, -1)] * 2) for k in (new, old)
                )
                weights[name][new_cells] = own[old_cells]
            elif name.startswith("labels."):
                weights[name][:, new] = own[:, old]
            else:
                weights[name][:, : own.shape[1]] = own
        return cls(design, reader, classes, allowed, rows, notes, weights, earlier.n_steps)

    def take_vectors(self, vectors: Array) -> None:
        """Start the first embeddings from these, scaled to the size that learnt ones have."""
        self.embeddings[: len(vectors)] = vectors / (2 * vectors.std(dtype=np.float64) or 1)
        self.notes[: len(vectors), 2] = 1

    def network(self) -> Network:
        """Give the network that predicts."""
        values = {
            k: torch.from_numpy(own[MEAN].astype(np.float64)) for k, own in self.weights.items()
        }
        return (
            Network(self.design, self.reader, len(self.classes))
            .with_values(values)
            .requires_grad_(False)
        )

    def steps(self) -> Array:
        """Give the scores of steps between labels, with the boundary last."""
        return self.network().steps(self.allowed).numpy()

    def chain(self) -> Chain:
        """Give the chain for `Scorer`'s scores."""
        table = self.steps()
        return Chain(table[:-1, :-1], table[-1, :-1], table[:-1, -1])


class Scorer(NamedTuple):
    """A model applied to some sequences."""

    model: Model
    data: Encoded
    offsets: Array

    def scores(self, low: int, high: int) -> Array:
        """Score the tokens ``low:high``, which are whole sequences.

        They are worked out in float64 and rounded to float32, which hides their batch's effect.
        """
        offsets = self.offsets[
            np.searchsorted(self.offsets, low) : np.searchsorted(self.offsets, high) + 1
        ]
        network, scores = (
            self.model.network(),
            np.empty((high - low, len(self.model.classes)), np.float32),
        )
        for batch in length_batches(np.diff(offsets), _BATCH_CELLS):
            tokens, bounds = take_runs(offsets, batch)
            embedded = (self.data.bags[tokens] @ self.model.embeddings).astype(np.float64)
            scores[tokens - low] = network(
                torch.from_numpy(embedded), self.data, tokens, bounds
            ).numpy()
        rows = padded(scores, np.float64, 0)
        if self.model.design.output != "memm":
            return rows
        return LocalSoftmax.between(network.steps(self.model.allowed).numpy()).normalised(
            rows, offsets - low
        )

    def share_known(self) -> float:
        """Give the share of the features, or of the words' characters, that the model knows."""
        return self.data.share_known
