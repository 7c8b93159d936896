"""A cache of sentences' vectors on disk."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from skseq._files import FilePath
from skseq._jit import Array


class VectorCache:
    """The vectors that one encoder and its settings gave. Several processes may share the file."""

    def __init__(self, connection: sqlite3.Connection, salt: bytes) -> None:
        self._connection, self._salt = connection, salt

    def get(self, words: list[str]) -> Array | None:
        """Give a sentence's vectors, if they are there."""
        query = "SELECT data FROM vectors WHERE key = ?"
        row = self._connection.execute(query, [self._key(words)]).fetchone()
        if row is None:
            return None
        return np.frombuffer(row[0], "<f4").reshape(len(words), -1)

    def put(self, words: list[str], vectors: Array) -> None:
        """Store a sentence's vectors."""
        row = self._key(words), vectors.astype("<f4").tobytes()
        self._connection.execute("INSERT OR REPLACE INTO vectors VALUES (?, ?)", row)

    def _key(self, words: list[str]) -> bytes:
        return hashlib.sha256(self._salt + json.dumps(words).encode()).digest()


@contextmanager
def open_cache(folder: FilePath, salt: bytes) -> Iterator[VectorCache]:
    """Open the cache in a folder, making both if need be."""
    path = Path(folder, "vectors.sqlite").expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=600, isolation_level=None)) as connection:
            connection.execute("PRAGMA synchronous = OFF")  # it can all be computed again
            connection.execute(
                "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, data BLOB)"
            )
            yield VectorCache(connection, salt)
    except sqlite3.Error as error:
        raise OSError(f"cannot use the cache {path}: {error}. It is safe to delete") from None
