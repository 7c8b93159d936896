"""The layers from a token's embedding to its labels' scores."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import RandomState
from torch import Tensor, nn
from torch.nn import functional

from skseq._jit import Array
from skseq._state import StateReader
from skseq.neural._devices import tensor_like
from skseq.neural._inputs import PADDING, FeatureIndexer, Indexer, NetworkInput, WordIndexer

ENCODERS = ("birnn", "rnn", "window")
OUTPUTS = ("crf", "memm", "softmax")
CELLS = {"elman": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}

# The least and the greatest value of each size in an `Architecture`.
SIZE_LIMITS = {
    "embedding_size": (1, 10**7),
    "spelling_size": (0, 10**7),
    "hidden_size": (1, 10**7),
    "n_layers": (1, 50),
    "window": (0, 50),
}

# The size of a character's embedding, and how many characters a filter sees.
_CHARACTER_SIZE, _FILTER_WIDTH = 32, 5

# From torch's name for each parameter of a recurrent layer to ours.
_CELL_WEIGHTS = {
    "weight_ih_l0": "input_weight",
    "weight_hh_l0": "hidden_weight",
    "bias_ih_l0": "input_bias",
    "bias_hh_l0": "hidden_bias",
}


class Architecture(NamedTuple):
    """The parameters of `NeuralTagger` that decide the layers."""

    encoder: str
    output: str
    cell: str
    embedding_size: int
    spelling_size: int
    hidden_size: int
    n_layers: int
    window: int

    @classmethod
    def from_state(cls, state: StateReader) -> "Architecture":
        """Read what `_asdict` gave."""
        sizes = {name: state.integer(name, *limits) for name, limits in SIZE_LIMITS.items()}
        return cls(
            encoder=state.option("encoder", ENCODERS),
            output=state.option("output", OUTPUTS),
            cell=state.option("cell", CELLS),
            **sizes,
        )

    @property
    def directions(self) -> tuple[str, ...]:
        """The directions in which a recurrent encoder reads."""
        return ("forward", "backward") if self.encoder == "birnn" else ("forward",)


class TaggerNetwork(nn.Module):
    """All layers but the table of embeddings, of which a batch needs only a few rows.

    It is built without values, so that torch's random numbers are not drawn. Its weights go by the
    names that model files use, which do not depend on the modules' attributes.
    """

    def __init__(self, architecture: Architecture, indexer: Indexer, n_labels: int) -> None:
        super().__init__()
        self._architecture, self._indexer = architecture, indexer
        self._has_spelling = isinstance(indexer, WordIndexer) and architecture.spelling_size > 0
        # From each weight's name to its path in this module. They are initialised in this order.
        self._paths: dict[str, str] = {}
        size = architecture.embedding_size
        with torch.device("meta"):
            if isinstance(indexer, WordIndexer) and self._has_spelling:
                self.characters = nn.Parameter(torch.empty(indexer.n_characters, _CHARACTER_SIZE))
                self._paths["character_embeddings"] = "characters"
            self.transitions = nn.Parameter(torch.empty(n_labels + 1, n_labels + 1))
            self._paths["transitions"] = "transitions"
            if isinstance(indexer, FeatureIndexer) and indexer.vector_width:
                self.projection = nn.Linear(indexer.vector_width, size, bias=False)
                self._paths["vector_projection.weight"] = "projection.weight"
            if self._has_spelling:
                self.filters = nn.Linear(
                    _FILTER_WIDTH * _CHARACTER_SIZE, architecture.spelling_size
                )
                self._name_linear("character_filters", "filters")
                size += architecture.spelling_size
            self.layers = nn.ModuleList()
            for depth in range(architecture.n_layers):
                size = self._add_hidden_layer(depth, size)
            self.output = nn.Linear(size, n_labels)
            self._name_linear("output", "output")

    def _add_hidden_layer(self, depth: int, n_inputs: int) -> int:
        """Add a layer of the encoder, and give the size of its output."""
        architecture = self._architecture
        if architecture.encoder == "window":
            if depth == 0:
                n_inputs *= 2 * architecture.window + 1
            self._name_linear(f"hidden{depth}", f"layers.{len(self.layers)}")
            self.layers.append(nn.Linear(n_inputs, architecture.hidden_size))
            return architecture.hidden_size
        for direction in architecture.directions:
            for path, name in _CELL_WEIGHTS.items():
                self._paths[f"hidden{depth}.{direction}.{name}"] = (
                    f"layers.{len(self.layers)}.{path}"
                )
            self.layers.append(CELLS[architecture.cell](n_inputs, architecture.hidden_size))
        return architecture.hidden_size * len(architecture.directions)

    def _name_linear(self, name: str, path: str) -> None:
        self._paths[f"{name}.weight"] = f"{path}.weight"
        self._paths[f"{name}.bias"] = f"{path}.bias"

    def named_weights(self) -> dict[str, nn.Parameter]:
        """Give the weights by name."""
        return {name: self.get_parameter(path) for name, path in self._paths.items()}

    def initial_weights(self, random: RandomState) -> dict[str, Array]:
        """Draw weights that keep activations' size from layer to layer, and favour no label."""
        bounds = {"character_embeddings": 1.0, "transitions": 0.0, "output.bias": 0.0}
        weights = {}
        for name, tensor in self.named_weights().items():
            bound = bounds.get(name, (1 / tensor.shape[-1]) ** 0.5)
            weights[name] = random.uniform(-bound, bound, tuple(tensor.shape)).astype(np.float32)
        return weights

    def set_weights(self, weights: Mapping[str, Tensor]) -> None:
        """Take these tensors as the weights, without copying them."""
        by_path = {self._paths[name]: tensor for name, tensor in weights.items()}
        self.load_state_dict(by_path, assign=True)

    def transition_scores(self, allowed: Array) -> Tensor:
        """Give a table for `Chain.from_table`. A softmax learns none, an MEMM no stop scores."""
        is_learnt = np.full(allowed.shape, self._architecture.output != "softmax")
        is_learnt[:, -1] &= self._architecture.output == "crf"
        learnt = self.transitions * tensor_like(self.transitions, is_learnt)
        return learnt + tensor_like(self.transitions, np.where(allowed, 0, -np.inf))

    def forward(
        self,
        embedded: Tensor,
        data: NetworkInput,
        tokens: Array,
        offsets: Array,
        dropout: Callable[[Tensor], Tensor] | None = None,
    ) -> Tensor:
        """Score some of the data's tokens, which `offsets` cuts into sequences."""
        x, dropout = embedded, dropout or _no_dropout
        if isinstance(self._indexer, FeatureIndexer) and self._indexer.vector_scalings:
            assert data.corpus is not None
            x = x + self.projection(tensor_like(x, self._indexer.vectors(data.corpus, tokens)))
        if self._has_spelling and data.word_types is not None:
            distinct, inverse = np.unique(data.word_types[tokens], return_inverse=True)
            by_type = self._character_cnn(data.spellings[distinct])
            x = torch.cat([x, by_type.index_select(0, tensor_like(x, inverse))], dim=1)
        if self._architecture.encoder == "window":
            x = self._encode_windows(x, offsets, dropout)
        else:
            x = self._encode_recurrent(x, offsets, dropout)
        return self.output(dropout(x))

    def _character_cnn(self, spellings: Array) -> Tensor:
        """Convolve each word's characters, then apply ReLU and max-pooling."""
        words, positions = np.nonzero(spellings != PADDING)
        margin = _FILTER_WIDTH // 2
        padded = np.pad(spellings, ((0, 0), (margin, margin)))
        windows = padded[words[:, None], positions[:, None] + np.arange(_FILTER_WIDTH)]
        embedded = functional.embedding(tensor_like(self.characters, windows), self.characters)
        activations = self.filters(embedded.flatten(1))
        index = tensor_like(activations, words)[:, None].expand_as(activations)
        zeros = activations.new_zeros(len(spellings), activations.shape[1])
        return zeros.scatter_reduce(0, index, activations, "amax")

    def _encode_windows(
        self, x: Tensor, offsets: Array, dropout: Callable[[Tensor], Tensor]
    ) -> Tensor:
        window, lengths = self._architecture.window, np.diff(offsets)
        neighbours = np.arange(len(x))[:, None] + np.arange(-window, window + 1)
        low = np.repeat(offsets[:-1], lengths)[:, None]
        high = np.repeat(offsets[1:], lengths)[:, None]
        is_inside = (low <= neighbours) & (neighbours < high)
        x = _gather(x, np.where(is_inside, neighbours, len(x))).flatten(1)
        for layer in self.layers:
            x = layer(dropout(x)).relu()
        return x

    def _encode_recurrent(
        self, x: Tensor, offsets: Array, dropout: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """Run the recurrent layers. Each direction has its own batch, so padding comes last."""
        lengths, n_sequences = np.diff(offsets), len(offsets) - 1
        sequences = np.repeat(np.arange(n_sequences), lengths)
        positions = np.arange(len(x)) - offsets[sequences]
        time_steps = {"forward": positions, "backward": lengths[sequences] - 1 - positions}
        cells = iter(self.layers)
        for _ in range(self._architecture.n_layers):
            x = dropout(x)
            outputs = []
            for direction in self._architecture.directions:
                times = time_steps[direction]
                batch = np.full((lengths.max(), n_sequences), len(x))
                batch[times, sequences] = np.arange(len(x))
                states, _ = next(cells)(_gather(x, batch))
                rows = tensor_like(x, times * n_sequences + sequences)
                outputs.append(states.flatten(0, 1).index_select(0, rows))
            x = torch.cat(outputs, dim=1)
        return x


def _no_dropout(x: Tensor) -> Tensor:
    return x


def _gather(x: Tensor, rows: Array) -> Tensor:
    """Select rows, with zeros for the one past the end."""
    padded = functional.pad(x, (0, 0, 0, 1))
    return padded.index_select(0, tensor_like(x, rows.ravel())).unflatten(0, rows.shape)


def batches_by_length(lengths: Array, batch_tokens: int) -> list[Array]:
    """Group the non-empty sequences by length, in batches of about this many padded tokens."""
    n_empty = np.count_nonzero(lengths == 0)
    batches: list[list[int]] = []
    for s in np.argsort(lengths, kind="stable")[n_empty:].tolist():
        if not batches or (len(batches[-1]) + 1) * lengths[s] > batch_tokens:
            batches.append([])
        batches[-1].append(s)
    return list(map(np.array, batches))
