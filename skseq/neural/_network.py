"""The layers from a token's numbers to its labels' scores."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import RandomState
from torch import Tensor, nn
from torch.nn import functional

from skseq._jit import Array
from skseq.neural._inputs import PADDING, Encoded, Features, Words
from skseq.neural._loss import on

CELLS = {"elman": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}

# The size of a character's embedding, and how many characters a filter sees.
_CHARACTER_SIZE, _FILTER_WIDTH = 32, 5


class Design(NamedTuple):
    """The parameters of `NeuralTagger` that decide the layers."""

    encoder: str
    output: str
    cell: str
    embedding_size: int
    spelling_size: int
    hidden_size: int
    n_layers: int
    window: int


class Network(nn.Module):
    """All layers but the table of embeddings, of which a batch needs only a few rows.

    It is built without values, so that torch's random numbers are not drawn.
    """

    def __init__(self, design: Design, reader: Words | Features, n_labels: int) -> None:
        super().__init__()
        self._design, self._reader = design, reader
        (_, n_characters, n_values), size = reader.shape, design.embedding_size
        self._is_spelt = bool(n_characters and design.spelling_size)
        with torch.device("meta"):
            if n_values:
                self.projection = nn.Linear(n_values, size, bias=False)
            if self._is_spelt:
                self.characters = nn.Parameter(torch.empty(n_characters, _CHARACTER_SIZE))
                self.filters = nn.Linear(_FILTER_WIDTH * _CHARACTER_SIZE, design.spelling_size)
                size += design.spelling_size
            self.layers = nn.ModuleList()
            n_ways = 2 if design.encoder == "birnn" else 1
            for depth in range(design.n_layers):
                if design.encoder == "window":
                    n_inputs = size * (1 if depth else 2 * design.window + 1)
                    self.layers.append(nn.Linear(n_inputs, design.hidden_size))
                else:
                    cell = CELLS[design.cell]
                    self.layers.extend(cell(size, design.hidden_size) for _ in range(n_ways))
                size = design.hidden_size * n_ways
            self.labels = nn.Linear(size, n_labels)
            self.table = nn.Parameter(torch.empty(n_labels + 1, n_labels + 1))

    def starting_values(self, random: RandomState) -> dict[str, Array]:
        """Draw weights that keep a signal's size from layer to layer. Labels start out alike."""
        values = {}
        for name, tensor in self.named_parameters():
            bound = 1.0 if name == "characters" else (1 / tensor.shape[-1]) ** 0.5
            bound *= name != "table" and name != "labels.bias"
            values[name] = random.uniform(-bound, bound, tuple(tensor.shape)).astype(np.float32)
        return values

    def with_values(self, values: Mapping[str, Tensor]) -> "Network":
        """Take these tensors as the weights, without copying them."""
        self.load_state_dict(values, assign=True)
        return self

    def steps(self, allowed: Array) -> Tensor:
        """Give the scores of steps between labels, with the boundary last."""
        is_learnt = np.full(allowed.shape, self._design.output != "softmax")
        is_learnt[:, -1] &= self._design.output == "crf"
        return self.table * on(self.table, is_learnt) + on(
            self.table, np.where(allowed, 0, -np.inf)
        )

    def forward(
        self,
        embedded: Tensor,
        data: Encoded,
        tokens: Array,
        offsets: Array,
        drop: Callable[[Tensor], Tensor] = lambda x: x,
    ) -> Tensor:
        """Score some of the data's tokens, which `offsets` cuts into sequences."""
        x = embedded
        if isinstance(self._reader, Features) and self._reader.vector_scales:
            assert data.corpus is not None
            x = x + self.projection(on(x, self._reader.vectors(data.corpus, tokens)))
        if self._is_spelt and data.types is not None:
            distinct, places = np.unique(data.types[tokens], return_inverse=True)
            spelt = self._spell(data.spellings[distinct]).index_select(0, on(x, places))
            x = torch.cat([x, spelt], dim=1)
        encode = self._window if self._design.encoder == "window" else self._recur
        return self.labels(drop(encode(x, offsets, drop)))

    def _spell(self, spellings: Array) -> Tensor:
        """Give each filter's best match over a word's characters."""
        owners, places = np.nonzero(spellings != PADDING)
        margin = np.pad(spellings, ((0, 0), (_FILTER_WIDTH // 2,) * 2))
        runs = on(self.table, margin[owners[:, None], places[:, None] + np.arange(_FILTER_WIDTH)])
        matches = self.filters(functional.embedding(runs, self.characters).flatten(1))
        index = on(matches, owners)[:, None].expand_as(matches)
        zeros = matches.new_zeros(len(spellings), matches.shape[1])
        return zeros.scatter_reduce(0, index, matches, "amax")

    def _window(self, x: Tensor, offsets: Array, drop: Callable[[Tensor], Tensor]) -> Tensor:
        near = np.arange(len(x))[:, None] + np.arange(-self._design.window, self._design.window + 1)
        low, high = (
            np.repeat(own, np.diff(offsets))[:, None] for own in (offsets[:-1], offsets[1:])
        )
        x = _gather(x, np.where((low <= near) & (near < high), near, len(x))).flatten(1)
        for layer in self.layers:
            x = layer(drop(x)).relu()
        return x

    def _recur(self, x: Tensor, offsets: Array, drop: Callable[[Tensor], Tensor]) -> Tensor:
        """Each direction reads its own copy of the batch, so that padding always comes last."""
        lengths, n = np.diff(offsets), len(offsets) - 1
        owners = np.repeat(np.arange(n), lengths)
        forth = np.arange(len(x)) - offsets[owners]
        ways = [forth, lengths[owners] - 1 - forth][: 2 if self._design.encoder == "birnn" else 1]
        cells = iter(self.layers)
        for _ in range(self._design.n_layers):
            x, outputs = drop(x), []
            for times in ways:
                grid = np.full((lengths.max(), n), len(x))
                grid[times, owners] = np.arange(len(x))
                states = next(cells)(_gather(x, grid))[0].flatten(0, 1)
                outputs.append(states.index_select(0, on(x, times * n + owners)))
            x = torch.cat(outputs, dim=1)
        return x


def _gather(x: Tensor, rows: Array) -> Tensor:
    """Select rows, with zeros for the one past the end."""
    padded = functional.pad(x, (0, 0, 0, 1))
    return padded.index_select(0, on(x, rows.ravel())).unflatten(0, rows.shape)


def length_batches(lengths: Array, n_cells: int) -> list[Array]:
    """Group positions of like length, so that a group padded to its longest has about `n_cells`."""
    batches: list[list[int]] = []
    for position in np.argsort(lengths, kind="stable")[np.count_nonzero(lengths == 0) :].tolist():
        if not batches or (len(batches[-1]) + 1) * lengths[position] > n_cells:
            batches.append([])
        batches[-1].append(position)
    return list(map(np.array, batches))
