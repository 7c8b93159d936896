"""From features to each label's score at each token."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from skseq._export.runtime._basics import Array, Settings, open_array
from skseq._export.runtime._batch import Batch, Entries

NAMES_PER_CHUNK = 1 << 14


def hash_names(names: list[str], seed: int) -> Array:
    """Give 64-bit multilinear hashes: the sum of each code point times its position's multiplier.

    A terminator tells apart names that differ only in trailing NULs. There must be a name.
    """
    text = "\x01".join(names) + "\x01"
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
    lengths = np.fromiter(map(len, names), np.intp, len(names)) + 1
    starts = lengths.cumsum() - lengths
    positions = np.arange(len(codes)) - starts.repeat(lengths)
    terms = _multipliers(1 << int(lengths.max()).bit_length(), seed).take(positions)
    terms *= codes
    return np.add.reduceat(terms, starts)


@lru_cache(maxsize=8)
def _multipliers(n: int, seed: int) -> Array:
    """Give the first numbers of SplitMix64, which unlike numpy's generators will never change."""
    z = np.arange(1, n + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


class Weights:
    """A CSR matrix of features by labels, in order of the names' hashes, and dense matrices."""

    def __init__(self, settings: Settings, prefix: Path) -> None:
        self._settings, self._n_labels = settings, len(settings["classes"])
        self._hashes, self._indptr = open_array(prefix, "hashes"), open_array(prefix, "indptr")
        self._labels, self._values = open_array(prefix, "labels"), open_array(prefix, "weights")
        self.matrices = {
            key: open_array(prefix, f"vectors{k}") for k, key in enumerate(settings["vector_keys"])
        }

    @property
    def is_empty(self) -> bool:
        """Whether no feature has a weight."""
        return not (len(self._values) or self.matrices)

    def find(self, names: list[str]) -> Array:
        """Give each name's row, or -1 if the model does not know it."""
        rows = np.empty(len(names), np.intp)
        for low in range(0, len(names), NAMES_PER_CHUNK):
            hashes = hash_names(names[low : low + NAMES_PER_CHUNK], self._settings["seed"])
            order = hashes.argsort()  # searches in order share their first steps
            hashes = hashes[order]
            nearest = self._hashes.searchsorted(hashes)
            rows[low + order] = np.where(self._hashes[nearest] == hashes, nearest, -1)
        return rows

    def scores(self, batch: Batch, entries: Entries) -> Array:
        """Give an array of shape (n_tokens, n_labels)."""
        scores = np.zeros((len(batch.tokens), self._n_labels))
        entries, marks = self._replace_outliers(entries)
        with np.errstate(over="ignore", invalid="ignore"):
            self._add_entries(entries, scores)
            for key, (tokens, rows) in batch.vectors.items():
                marks += self._add_vectors(key, np.array(tokens), np.array(rows), batch, scores)
            if marks:
                marked, names = zip(*marks, strict=True)
                self._add_entries(Entries(np.array(marked), [*names], np.ones(len(marks))), scores)
            if self._settings["intercept"] is not None:
                scores += self._settings["intercept"]
        if not np.isfinite(scores).all():
            place = batch.locate(int(np.isfinite(scores).all(axis=1).argmin()))
            raise ValueError(f"{place}: values are so large that a score overflows")
        return scores

    def _add_entries(self, entries: Entries, scores: Array) -> None:
        rows = self.find(entries.names)
        all_known = np.flatnonzero(rows >= 0)
        for low in range(0, len(all_known), NAMES_PER_CHUNK):
            known = all_known[low : low + NAMES_PER_CHUNK]
            starts = self._indptr[rows[known]].astype(np.intp)
            counts = self._indptr[rows[known] + 1] - starts
            ends = counts.cumsum()
            places = np.arange(ends[-1]) + (starts + counts - ends).repeat(counts)
            cells = (entries.tokens[known] * self._n_labels).repeat(counts) + self._labels[places]
            terms = self._values[places] * entries.values[known].repeat(counts)
            np.add.at(scores.reshape(-1), cells, terms)

    def _replace_outliers(self, entries: Entries) -> tuple[Entries, list[tuple[int, str]]]:
        """Put the training centre in place of outliers. List the marking features, by token."""
        rules = self._settings["number_rules"]
        if not rules:
            return entries, []
        values, marks = entries.values.copy(), []
        for k, name in enumerate(entries.names):
            if name in rules:
                (centre, lower, upper, has_presence), token = rules[name], int(entries.tokens[k])
                if not lower <= values[k] <= upper:
                    marks.append((token, _outlier_mark(name, values[k] < lower)))
                    values[k] = centre
                if has_presence:
                    marks.append((token, f"{name}:<present>"))
        return entries._replace(values=values), marks

    def _add_vectors(
        self, key: str, tokens: Array, rows: Array, batch: Batch, scores: Array
    ) -> list[tuple[int, str]]:
        """Add the scores of one key's vectors. List the marking features, by token."""
        rule, matrix = self._settings["vector_rules"].get(key), self.matrices.get(key)
        width = len(matrix) if matrix is not None else len(rule[0]) if rule else rows.shape[1]
        if rows.shape[1] != width:
            raise ValueError(
                f"{batch.locate(tokens[0])}, key {key!r}: expected a vector of {width} values, "
                f"as in training, got {rows.shape[1]}"
            )
        marks = []
        if rule:
            centres, lower, upper, has_presence = rule
            is_outlier = (rows < lower) | (rows > upper)
            for i, j in np.argwhere(is_outlier).tolist():
                marks.append((tokens[i], _outlier_mark(f"{key}[{j}]", rows[i, j] < lower[j])))
            if has_presence:
                marks += [(token, f"{key}:<present>") for token in tokens]
            rows = np.where(is_outlier, centres, rows)
        if matrix is not None:
            scores[tokens, : matrix.shape[1]] += rows @ matrix
        return marks


def _outlier_mark(name: str, is_low: bool) -> str:
    return f"{name}:<low outlier>" if is_low else f"{name}:<high outlier>"
