"""A Hugging Face encoder, applied to sentences of words."""

import hashlib
import os
import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch

from skseq._jit import Array, offsets_of
from skseq.neural._devices import plain_torch

_BATCH_CELLS = 2048

# Layers that a model's files may lack, since no vector depends on them.
_SPARE = re.compile(r"pooler|^decoder\.")


def load_encoder(model: str, device: torch.device) -> "Encoder":
    """Give the encoder of this name or folder. The last stays loaded, until its files change."""
    folder = Path(model := os.path.expanduser(model))
    if (folder.is_absolute() or model.startswith(".")) and not folder.is_dir():
        raise ValueError(f"model is {model!r}, but there is no such folder")
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    stamps = tuple((path.resolve(), path.stat().st_mtime_ns) for path in files if path.is_file())
    return _load(model, device, stamps)


@lru_cache(maxsize=1)
def _load(model: str, device: torch.device, stamps: object) -> "Encoder":
    return Encoder(model, device)


class Encoder:
    """A tokenizer and a network.

    Attributes
    ----------
    n_layers, width : int
    capacity : int
        The most subwords that it reads at once, beside its special tokens.
    """

    def __init__(self, model: str, device: torch.device) -> None:
        try:
            from transformers import AutoModel, AutoTokenizer
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                'EncoderFeatures needs the extra "transformers", or run: pip install transformers',
                name="transformers",
            ) from error
        options: dict[str, Any] = {"trust_remote_code": False}
        with torch.random.fork_rng(devices=[]):  # which those layers would draw from
            network, facts = AutoModel.from_pretrained(model, output_loading_info=True, **options)
        self._unused = set(facts["missing_keys"])
        if lacking := sorted(name for name in self._unused if not _SPARE.search(name)):
            raise ValueError(f"model {model!r} has no values for {lacking[0]!r}")
        network = network.get_encoder() if network.config.is_encoder_decoder else network
        self._network, config = network.float().eval().to(device), network.config
        self._tokenizer = AutoTokenizer.from_pretrained(
            model, add_prefix_space=True, split_special_tokens=True, **options
        )
        if (
            not self._tokenizer.is_fast
            or len(self._tokenizer) < len(self._tokenizer.all_special_ids) + 3
        ):
            raise ValueError(
                f"model {model!r} needs a fast tokenizer with a vocabulary. Save its tokenizer "
                "in the same folder"
            )
        probe = self._tokenizer(["a"], is_split_into_words=True)
        inner = [k for k, word in enumerate(probe.word_ids()) if word is not None]
        self._before, self._after = (
            probe["input_ids"][: inner[0]],
            probe["input_ids"][inner[-1] + 1 :],
        )
        if not self._before and self._tokenizer.bos_token_id is not None:
            self._before = [
                self._tokenizer.bos_token_id
            ]  # GPT-2's first vector is unlike all others
        self._blank = self._tokenizer.unk_token_id or self._tokenizer.eos_token_id or 0

        # Some networks keep two of their places for padding, which only a tokenizer's limit shows.
        places, stated = (
            getattr(config, "max_position_embeddings", 514),
            self._tokenizer.model_max_length,
        )
        limit = stated if stated <= places else places - 2 if places > 0 else 512
        self.capacity = min(limit, 512) - len(self._before) - len(self._after)
        self.n_layers, self.width = config.num_hidden_layers, config.hidden_size

    @cached_property
    def fingerprint(self) -> bytes:
        """A digest of all that decides its vectors."""
        digest = hashlib.sha256(self._tokenizer.backend_tokenizer.to_str().encode())
        digest.update(f"{self._network.config.to_json_string()}{self.capacity}".encode())
        for name, tensor in self._network.state_dict().items():
            if name not in self._unused:
                digest.update(tensor.contiguous().numpy(force=True).data)
        return digest.digest()

    def vectors(
        self, sentences: list[list[str]], layers: list[int], pooling: str
    ) -> Iterator[tuple[int, Array]]:
        """Yield the position of each sentence, none of them empty, with its words' vectors."""
        pieces = self._subwords(sentences)
        windows = [
            (s, *own) for s, (ids, _) in enumerate(pieces) for own in self._windows(len(ids))
        ]
        n_left = np.bincount([window[0] for window in windows])
        found: dict[int, Array] = {}
        inputs = [
            self._before + pieces[s][0][a : a + self.capacity] + self._after
            for s, a, _, _ in windows
        ]
        for batch in _equal_batches(np.array(list(map(len, inputs)))):
            for w, states in zip(
                batch, self._states([inputs[w] for w in batch], layers), strict=True
            ):
                s, start, low, high = windows[w]
                ends, shift = pieces[s][1], len(self._before) - start
                rows = found.setdefault(s, np.empty((ends[-1], self.width), np.float32))
                rows[low:high] = states[low + shift : high + shift]
                n_left[s] -= 1
                if not n_left[s]:
                    yield s, _pooled(found.pop(s), ends, pooling)

    def _subwords(self, sentences: list[list[str]]) -> list[tuple[list[int], Array]]:
        """Give each sentence's subwords, and where its words start. No word is left without one."""
        words = list({word: None for sentence in sentences for word in sentence})
        texts = [[word.encode(errors="replace").decode()] for word in words]
        found = self._tokenizer(
            texts, is_split_into_words=True, add_special_tokens=False, verbose=False
        )
        ids = {
            word: own or [self._blank] for word, own in zip(words, found["input_ids"], strict=True)
        }
        return [
            ([k for word in own for k in ids[word]], offsets_of([len(ids[word]) for word in own]))
            for own in sentences
        ]

    def _windows(self, n: int) -> list[tuple[int, int, int]]:
        """Give each window's start, and the subwords that are nearest to its middle."""
        starts = [
            *range(0, n - self.capacity, max(self.capacity // 2, 1)),
            max(n - self.capacity, 0),
        ]
        cuts = [0, *((a + b + self.capacity) // 2 for a, b in pairwise(starts)), n]
        return list(zip(starts, cuts, cuts[1:], strict=False))

    @plain_torch()
    def _states(self, inputs: list[list[int]], layers: list[int]) -> Array:
        given = torch.tensor(inputs, device=self._network.device)
        seen = torch.ones_like(given)
        with torch.inference_mode():
            states = self._network(
                given, attention_mask=seen, output_hidden_states=True
            ).hidden_states
            return torch.stack([states[k] for k in layers]).mean(dim=0).numpy(force=True)


def _equal_batches(lengths: Array) -> Iterator[Array]:
    """Group positions of one length, because padding changes some networks' results."""
    for length in np.unique(lengths).tolist():
        own = np.flatnonzero(lengths == length)
        yield from np.array_split(own, -(-len(own) // max(_BATCH_CELLS // length, 1)))


def _pooled(rows: Array, ends: Array, pooling: str) -> Array:
    if pooling == "first":
        return rows[ends[:-1]]
    return np.add.reduceat(rows, ends[:-1]) / np.diff(ends).astype(np.float32)[:, None]
