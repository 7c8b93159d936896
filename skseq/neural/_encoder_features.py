"""Contextual vectors as dense features."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from skseq._jit import Array
from skseq._validation import check_number, check_option, describe
from skseq.corpus import Corpus, Names, Vectors, assemble
from skseq.features import SequenceTransformer, read_columns
from skseq.neural._devices import check_device
from skseq.neural._pretrained import Encoder, load_encoder
from skseq.neural._store import open_store


class EncoderFeatures(SequenceTransformer):
    """Give each word its vector in context from a Hugging Face encoder, under the key ``vector``.

    The encoder is not trained, and is no part of a saved model. A sentence that is too long for it
    is read in windows that overlap by half. A word with no subword is read as the unknown one.

    Parameters
    ----------
    model : str or path
        A name on the hub, or a folder. No code from it is run.
    layers : int or list of int, optional
        The layers to average, with 0 the embeddings and -1 the top. By default the last four.
    pooling : {"mean", "first"}, default="mean"
        How a word's subwords give its vector.
    cache : path, optional
        A folder in which to keep each sentence's vectors, so that a search encodes it once. It
        takes 4 bytes a value, and is safe to share and to delete.
    word_key : str, default="word"
        Where a token that is a dict has its word.
    device : str, default="cpu"
    verbose : bool, default=False
    """

    def __init__(
        self,
        model: Any,
        *,
        layers: Any = None,
        pooling: str = "mean",
        cache: Any = None,
        word_key: str = "word",
        device: str = "cpu",
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.layers = layers
        self.pooling = pooling
        self.cache = cache
        self.word_key = word_key
        self.device = device
        self.verbose = verbose

    def transform(self, X: Any) -> Corpus:
        """Encode the sentences.

        Parameters
        ----------
        X : iterable of sequences
            A sequence is a list of words, or of dicts that hold a word.

        Returns
        -------
        Corpus
            With float32 vectors.
        """
        check_option("pooling", self.pooling, ("mean", "first"))
        for name, path in (
            ("model", self.model),
            ("cache", "" if self.cache is None else self.cache),
        ):
            if not isinstance(path, str | os.PathLike):
                raise TypeError(f"{name} must be a string or a path, got {describe(path)}")
        words, _, offsets = read_columns(X, self.word_key, ())
        encoder = load_encoder(os.fspath(self.model), check_device(self.device))
        layers, rows = (
            self._layers(encoder.n_layers),
            np.empty((len(words), encoder.width), np.float32),
        )
        runs: dict[tuple[str, ...], list[slice]] = {}
        for run in (slice(low, high) for low, high in pairwise(offsets.tolist()) if low < high):
            runs.setdefault(tuple(words[run]), []).append(run)
        for sentence, vectors in self._vectors(encoder, list(map(list, runs)), layers):
            for run in runs[tuple(sentence)]:
                rows[run] = vectors
        nothing = Names.pack([]), np.empty(0), np.empty(0), np.zeros(len(words) + 1)
        return assemble(*nothing, offsets, {"vector": Vectors(np.arange(len(words)), rows)})

    def _vectors(
        self, encoder: Encoder, sentences: list[list[str]], layers: list[int]
    ) -> Iterator[tuple[list[str], Array]]:
        """Yield each sentence with its vectors, from the cache or else into it."""
        with ExitStack() as stack:
            store, missing = None, []
            if self.cache is not None:
                salt = encoder.fingerprint + f"{layers}{self.pooling}".encode()
                store = stack.enter_context(open_store(self.cache, salt))
            for sentence in sentences:
                if store and (vectors := store.get(sentence)) is not None:
                    yield sentence, vectors
                else:
                    missing.append(sentence)
            found = encoder.vectors(missing, layers, self.pooling) if missing else ()
            for s, vectors in tqdm(
                found, "EncoderFeatures", len(missing), disable=not self.verbose
            ):
                if store:
                    store.put(missing[s], vectors)
                yield missing[s], vectors

    def _layers(self, n_layers: int) -> list[int]:
        if self.layers is None:
            return list(range(1, n_layers + 1))[-4:]
        layers = list(self.layers) if np.iterable(self.layers) else [self.layers]
        for layer in layers or [None]:
            check_number("each of layers", layer, -n_layers - 1, integer=True, at_most=n_layers)
        return [int(layer) % (n_layers + 1) for layer in layers]
