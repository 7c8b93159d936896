"""Expanding parsed CRF++ and Wapiti templates over columns of strings."""

from collections import Counter
from collections.abc import Iterator
from functools import cache

import numpy as np

from skseq._jit import Array
from skseq.corpus import (
    EDGE_SUFFIX,
    MEMBER,
    STRING,
    TRUE,
    Corpus,
    Names,
    Vocabulary,
    assemble,
    mark,
)
from skseq.features._template_syntax import Attribute, TemplateLine
from skseq.features._templates import Column, index_features
from skseq.features._wapiti_regex import Searcher


class TemplateExpander:
    """Templates, prepared so that each attribute and each macro is worked out once.

    Attributes
    ----------
    columns : list of int
        The columns that the templates read, in order.
    """

    def __init__(self, templates: list[TemplateLine], edge_features: bool) -> None:
        self._macros = list(dict.fromkeys(m for template in templates for m in template.macros))
        self._attributes = list(dict.fromkeys(macro.attribute for macro in self._macros))
        self.columns = sorted({attribute.column for attribute in self._attributes})
        # No macro reads further than this beyond a sequence's ends. Position @0 is before it.
        self._reach = max([1, *(abs(macro.row) for macro in self._macros)])

        # For each template's macros: the macro's number, and that of the literal text after it.
        numbers = {macro: number for number, macro in enumerate(self._macros)}
        width = max(1, *(len(template.macros) for template in templates))
        self._parts = np.full((len(templates), width, 2), (-1, 0))
        self._literal_numbers = np.full((len(templates), width), -1, np.int32)
        literals: dict[str, int] = {}
        for k, template in enumerate(templates):
            for p, (macro, text) in enumerate(zip(template.macros, template.literals, strict=True)):
                self._parts[k, p, 0] = numbers[macro]
                if text:
                    self._literal_numbers[k, p] = literals.setdefault(text, len(literals))
        self._literals = Names.from_strings(list(literals))
        self._keys = Names.pack(_marked_keys(templates, edge_features))

    def expand(self, columns: dict[int, Column], offsets: Array) -> Corpus:
        """Give each token one feature for each template."""
        vocabulary = Vocabulary(self._literals)  # first, so that they keep their numbers
        numbers = {
            attribute: vocabulary.add(Names.from_strings(values.strings))[values.codes]
            for attribute, values in self._attribute_values(columns)
        }

        lengths = np.diff(offsets)
        sequences = np.repeat(np.arange(len(lengths)), lengths)
        tokens = np.arange(offsets[-1])
        first, end = offsets[sequences], offsets[sequences + 1]

        @cache
        def codes_at(column: int, row: int, is_absolute: bool) -> Array:
            """Give the neighbours' codes, in which the boundaries follow the column's strings."""
            at = (end + row if row < 0 else first + row - 1) if is_absolute else tokens + row
            strings, codes = columns[column]
            result = codes.take(at, mode="clip")
            before, after = np.flatnonzero(at < first), np.flatnonzero(at >= end)
            result[before] = len(strings) + first[before] - at[before] - 1
            result[after] = len(strings) + self._reach + at[after] - end[after]
            return result

        values = np.empty((len(self._macros), len(tokens)), np.int32)
        for out, (attribute, row, is_absolute) in zip(values, self._macros, strict=True):
            out[:] = numbers[attribute][codes_at(attribute.column, row, is_absolute)]
        ids, token_offsets, pieces = index_features(values, offsets, self._parts, len(vocabulary))

        # Put the templates' own text between the values, and after the last one.
        literals = self._literal_numbers[pieces[:, 0] - len(vocabulary)]
        pieces = np.column_stack([pieces, literals[:, -1]])
        pieces[:, 2::2] = literals
        names = Names.concatenate([vocabulary.names, self._keys]).join(pieces)
        return assemble(names, ids, np.empty(0), token_offsets, offsets, {})

    def _attribute_values(self, columns: dict[int, Column]) -> Iterator[tuple[Attribute, Column]]:
        """Give each attribute of each distinct string in its column, and then of the boundaries."""
        # %x gives the boundaries of CRF++. The other macros are Wapiti's, and so work on its own.
        distances = range(1, self._reach + 1)
        crfpp = [f"_B{sign}{d}" for sign in "-+" for d in distances]
        wapiti = [f"_x{sign}{d if d < 5 else '#'}" for sign in "-+" for d in distances]
        searcher = cache(lambda column: Searcher(columns[column].strings + wapiti))

        for attribute in self._attributes:
            column, command, regex = attribute
            if regex is None:
                strings = columns[column].strings + (crfpp if command == "x" else wapiti)
            elif command in "mM":
                strings = searcher(column).matches(regex)
            else:
                is_match = searcher(column).spans(regex)[:, 0] >= 0
                yield attribute, Column(["false", "true"], is_match.astype(np.int32))
                continue
            if command.isupper():
                strings = [string.lower() for string in strings]
            yield attribute, Column(strings, np.arange(len(strings)))


def _marked_keys(templates: list[TemplateLine], edge_features: bool) -> Iterator[bytes]:
    """Give each template's key. Templates with the same name share features, as a list does."""
    keys = [t.name + EDGE_SUFFIX if t.is_bigram and edge_features else t.name for t in templates]
    counts = Counter(keys)
    for key, template in zip(keys, templates, strict=True):
        if counts[key] > 1:
            yield mark(key, MEMBER)
        else:
            yield mark(key, STRING if template.macros else TRUE)
