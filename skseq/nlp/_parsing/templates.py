"""The features of arcs and of pairs of arcs (after McDonald and others 2005, and Carreras 2007).

A template has a slot for each word of its part, and a slot joins attributes of that word or of its
neighbours. ``c`` stands for each extra column in turn, and ``t`` for each morphological feature.

Saved weights depend on these templates, their order and their attributes' names: to change them is
to change the model format.
"""

import itertools
import re

import numpy as np

from skseq._jit import Array
from skseq.nlp._parsing.lexicon import Lexicon

_ATTRIBUTES = ("", "word", "tag", "word tag")

# head / dependent
ARC = [
    *(f"{head}/{child}" for head, child in itertools.product(_ATTRIBUTES, repeat=2)),
    *(f"tag tag{a:+}/tag tag{b:+}" for a in (-1, 1) for b in (-1, 1)),
    *(f"tag tag{k:+}/tag" for k in (-2, -1, 1, 2)),
    *(f"tag/tag tag{k:+}" for k in (-2, -1, 1, 2)),
    *(f"tag word{k:+}/tag" for k in (-1, 1)),
    *(f"tag/tag word{k:+}" for k in (-2, -1, 1)),
    *(f"word tag{k:+}/tag" for k in (-1, 1)),
    *(f"tag/word tag{k:+}" for k in (-1, 1)),
    *(f"word/tag tag{k:+}" for k in (-1, 1)),
    *(f"tag tag{k:+}/word" for k in (-1, 1)),
    *("word/tag word-1", "word/tag word-2", "tag-1 tag tag+1/tag", "tag/tag-1 tag tag+1"),
    *("tag tag-1 tag-2/tag", "tag tag+1 tag+2/tag", "tag/tag tag-1 tag-2", "tag/tag tag+1 tag+2"),
    *("suffix tag/tag", "tag/suffix tag", "suffix/suffix", "shape tag/shape tag"),
    *("c/c", "c/tag", "tag/c", "c/word", "word/c"),
    *(f"c c{a:+}/c c{b:+}" for a in (-1, 1) for b in (-1, 1)),
    *(f"c c{k:+}/c" for k in (-1, 1)),
    *(f"c/c c{k:+}" for k in (-1, 1)),
    *("tag t/tag t", "tag t/tag", "tag/tag t"),
]

# head / dependent / the nearest word between them with each tag
BETWEEN = ["tag/tag/tag", "tag/tag/word", "word/tag/tag", "tag/word/tag", "c/c/tag"]

_TRIPLES = [
    *("/".join(views) for views in itertools.product(("tag", "word"), repeat=3)),
    *(f"/{a}/{b}" for a in ("tag", "word") for b in ("tag", "word")),
    *(f"{a}//{b}" for a in ("tag", "word") for b in ("tag", "word")),
    *(f"tag tag{k:+}/tag/tag" for k in (-1, 1)),
    *(f"tag/tag tag{k:+}/tag" for k in (-1, 1)),
    *(f"tag/tag/tag tag{k:+}" for k in (-1, 1)),
    *("c/c/c", "c/tag/tag", "tag/c/tag", "tag/tag/c", "c/c/word", "c/word/c"),
    *("tag/tag t/tag t", "tag t/tag/tag t"),
]
_TRIPLES.remove("word/word/word")

# head / earlier dependent / later dependent, and grandparent / head / dependent
SIBLINGS = GRANDPARENTS = _TRIPLES

# A word in the sequence of its head's dependents. "way" is the side of the head that it is on, and
# "steps" its signed distance. first_ and last_ are its own leftmost and rightmost dependents.
RELATIONS = [
    *(f"way {view}" for view in ("", "word", "tag", "suffix", "shape tag", "c", "head_word")),
    *(f"way {a} head_{b}" for a in ("word", "tag") for b in ("word", "tag")),
    *(f"way tag head_tag {other}_tag" for other in ("first", "last", "before", "after", "grand")),
    *(f"way tag head_tag {other}_word" for other in ("first", "last", "before")),
    *(f"way tag head_tag {view}{k:+}" for view in ("tag", "word") for k in (-1, 1)),
    *(
        "steps tag head_tag",
        "way head_word first_word",
        "way word first_word",
        "way word after_tag",
    ),
    *("way tag head_suffix", "way tag head_tag tag-1 tag+1", "way word before_tag"),
    *(
        "way c head_c",
        "way c head_tag",
        "way tag head_c",
        "way tag head_c c+1",
        "way head_tag c first_c",
    ),
    *("way tag t head_tag", "way tag head_tag head_t", "way tag t head_tag head_t"),
]

_ATTRIBUTE = re.compile(r"(\w+)([-+][0-9])?")
_PLACEHOLDER = re.compile(r"(?<![a-z])[ct](?![a-z])")


def expand(templates: list[str], extra_names: list[str], morphology_names: list[str]) -> list[str]:
    """Repeat each template with ``c`` or ``t`` for all the columns that it stands for."""
    names = {"c": extra_names, "t": morphology_names}
    expanded = []
    for template in templates:
        placeholder = _PLACEHOLDER.search(template)
        if placeholder:
            expanded += [_PLACEHOLDER.sub(name, template) for name in names[placeholder[0]]]
        else:
            expanded.append(template)
    return expanded


def parse_slot(slot: str) -> tuple[tuple[str, int], ...]:
    """Give a slot's attributes, each with its offset."""
    return tuple((name, int(offset or 0)) for name, offset in _ATTRIBUTE.findall(slot))


def compile_templates(lexicon: Lexicon, order: int) -> list[Array]:
    """Give a table for each kind of part in a model of this order.

    ``table[slot, template, attribute]`` is (column, offset), or -1 past the last attribute.
    """
    kinds = [ARC, BETWEEN] if order == 1 else [ARC, BETWEEN, SIBLINGS, GRANDPARENTS]
    tables = []
    for kind in kinds:
        templates = expand(kind, lexicon.extra_names, lexicon.morphology_names)
        table = np.full((3, len(templates), 3, 2), -1, np.int32)
        for k, template in enumerate(templates):
            for s, slot in enumerate(template.split("/")):
                for a, (name, offset) in enumerate(parse_slot(slot)):
                    table[s, k, a] = lexicon.names.index(name), offset
        tables.append(table)
    return tables
