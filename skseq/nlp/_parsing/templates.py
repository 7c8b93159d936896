"""The features of arcs and of pairs of arcs (after McDonald and others 2005, and Carreras 2007).

A template has a slot for each word of its part, and a slot joins attributes of that word or of its
neighbours. ``c`` stands for each further column in turn, and ``t`` for each trait.
"""

import itertools
import re

import numpy as np

from skseq._jit import Array

_VIEWS = ("", "word", "tag", "word tag")

# head / dependent
ARC = [
    *(f"{head}/{child}" for head, child in itertools.product(_VIEWS, repeat=2)),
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

# A dependent in the sequence of its head's dependents. Its outermost own are first_ and last_.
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

_PART = re.compile(r"(\w+)([-+][0-9])?")
_SIGN = re.compile(r"(?<![a-z])[ct](?![a-z])")


def expand(templates: list[str], further: list[str], traits: list[str]) -> list[str]:
    """Repeat each template with ``c`` or ``t`` for all that it stands for."""
    texts = []
    for text in templates:
        sign = _SIGN.search(text)
        options = {"c": further, "t": traits}[sign[0]] if sign else [""]
        texts += [_SIGN.sub(option, text) for option in options]
    return texts


def parts_of(slot: str) -> tuple[tuple[str, int], ...]:
    """Give a slot's attributes, each with its offset."""
    return tuple((name, int(offset or 0)) for name, offset in _PART.findall(slot))


def compile_parts(names: list[str], further: list[str], traits: list[str]) -> list[Array]:
    """For each kind of part, give (column, offset) by slot, template and attribute; then -1."""
    tables = []
    for templates in (ARC, BETWEEN, SIBLINGS, GRANDPARENTS):
        texts = expand(templates, further, traits)
        tables.append(table := np.full((3, len(texts), 3, 2), -1, np.int32))
        for k, text in enumerate(texts):
            for s, slot in enumerate(text.split("/")):
                for p, (name, offset) in enumerate(parts_of(slot)):
                    table[s, k, p] = names.index(name), offset
    return tables
