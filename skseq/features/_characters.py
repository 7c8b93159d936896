"""What can be told from one character, and the templates that join it to its neighbours.

This file imports only the standard library, so that it also runs where skseq is not installed.
"""

import unicodedata

# The attribute `same1` says whether a character repeats the one before it, and `same2` the one
# before that. Reduplication (AA, AABB, ABAB) makes words in Chinese and elsewhere.
REPEAT_DISTANCES = {"same1": 1, "same2": 2}

# Two ways to write zero among Chinese numerals, and the mark that repeats an ideograph.
_SPECIAL_CLASSES = {"〇": "numeral", "○": "numeral", "々": "cjk"}
_CATEGORY_CLASSES = {"N": "digit", "P": "punctuation", "S": "symbol", "M": "mark", "Z": "space"}


def normalize_character(character: str) -> str:
    """Give the compatibility form (NFKC), in which full-width and ASCII forms are the same."""
    return unicodedata.normalize("NFKC", character)


def character_class(character: str) -> str:
    """Give the class of a normalised character. Combining marks after the first are ignored.

    A letter's class is "upper" or "lower", or its script if it has no case ("cjk", "hiragana",
    "thai", ...), or "numeral" if it is also a number. The others are "digit", "punctuation",
    "symbol", "mark", "space" and "other".
    """
    if not character:
        return "other"
    first = character[0]
    category = unicodedata.category(first)
    if first in _SPECIAL_CLASSES:
        return _SPECIAL_CLASSES[first]
    if first.isspace():
        return "space"
    if category in ("Lu", "Lt"):
        return "upper"
    if category == "Ll":
        return "lower"
    if category[0] != "L":
        return _CATEGORY_CLASSES.get(category[0], "other")
    if first.isnumeric():
        return "numeral"
    return unicodedata.name(first, "other").replace("-", " ").split()[0].lower()


def character_templates(window: int, max_ngram: int) -> list[tuple[tuple[str, int], ...]]:
    """List the templates, each a tuple of (attribute, offset) pairs. The empty one is the bias."""

    def ngram(attribute: str, start: int, length: int) -> tuple[tuple[str, int], ...]:
        return tuple((attribute, start + k) for k in range(length))

    near = min(window, 1)
    templates: list[tuple[tuple[str, int], ...]] = [()]
    # A single character at the window's rim says little, and cost accuracy on development data.
    inner = max(window - 1, near)
    templates += [ngram("char", k, 1) for k in range(-inner, inner + 1)]
    for length in range(2, max_ngram + 1):
        templates += [ngram("char", start, length) for start in range(-window, window - length + 2)]
    if near and max_ngram >= 2:
        templates.append((("char", -1), ("char", 1)))
        templates += [(("class", -1), ("char", 0)), (("char", 0), ("class", 1))]
    templates += [ngram("class", 0, 1), ngram("class", -near, 2 * near + 1)]
    templates.append(ngram("class", -window, 2 * window + 1))
    for name, distance in REPEAT_DISTANCES.items():
        # At offset k this compares the characters at k and k - distance.
        templates += [ngram(name, k, 1) for k in range(distance - window, window + 1)]
    return list(dict.fromkeys(templates))
