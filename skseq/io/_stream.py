"""Files of sentences, read a batch at a time and written again with labels."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from skseq.io._conll import DOCSTART, FIELD, parse_conll
from skseq.io._conllu import FIELDS, parse_conllu

# Each line, with its number.
Lines = list[tuple[int, str]]


def batches(lines: Iterable[tuple[int, str]], size: int, is_text: bool) -> Iterator[Lines]:
    """Group lines, cutting at the first end of a sentence after `size` of them."""
    batch: Lines = []
    for number, line in lines:
        batch.append((number, line))
        if len(batch) >= size and (is_text or not line.strip()):
            yield batch
            batch = []
    if batch:
        yield batch


def fields_of(line: str) -> list[str]:
    """Give the columns of a token's line in a CoNLL file, and none for any other line."""
    fields = FIELD.findall(line) if line.strip() else []
    return [] if fields[:1] == [DOCSTART] else fields


class FileLayout(NamedTuple):
    """How a file holds its sentences: as "conll", "conllu" or "text".

    `columns` names all the columns of a CoNLL file, or those to read from CoNLL-U. `label` is the
    CoNLL-U column for labels.
    """

    kind: str
    columns: list[str | None]
    label: str

    @property
    def keys(self) -> list[str]:
        """The columns that tokens have."""
        return [name for name in self.columns if name is not None and name != "label"]

    def read(self, lines: Lines, path: str) -> tuple[list[Any], Any, Any]:
        """Give the sentences, labels and documents. A token of one column is a string."""
        if self.kind == "text":
            return [line.split() for _, line in lines if line.strip()], None, None
        if self.kind == "conllu":
            X, y, groups = parse_conllu(lines, path, self.keys, self.label, return_groups=True)
            return X, y, groups
        X, y, groups = parse_conll(lines, path, self.columns, return_groups=True)
        if self.keys == ["word"]:
            X = [[token["word"] for token in sentence] for sentence in X]
        return X, y, groups

    def with_predictions(self, lines: Lines, predictions: Iterator[list[str]]) -> Iterator[str]:
        """Yield the lines with each token's prediction: a label, and perhaps its probability."""
        for _, line in lines:
            if self.kind == "text":
                yield from ("\t".join([word, *next(predictions)]) for word in line.split())
                if line.strip():
                    yield ""
            elif self.kind == "conllu":
                yield self._conllu_line(line, predictions)
            elif fields_of(line):
                separator = "\t" if "\t" in line else " "
                yield separator.join([line.rstrip(" \t"), *next(predictions)])
            else:
                yield line

    def _conllu_line(self, line: str, predictions: Iterator[list[str]]) -> str:
        fields = line.strip(" \t").split("\t")
        if not fields[0].strip(" ").isdigit():
            return line
        label, *probability = next(predictions)
        fields[FIELDS.index(self.label)] = label
        if probability:  # it goes in the column MISC, in place of any earlier one
            misc = fields[-1].split("|")
            kept = [item for item in misc if item != "_" and not item.startswith("Prob=")]
            fields[-1] = "|".join([*kept, f"Prob={probability[0]}"])
        return "\t".join(fields)
