"""The templates of `TokenFeatures`. This file needs only the standard library."""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import TypeAlias

Template: TypeAlias = tuple[tuple[str, int], ...]

# The limit on a window, the length of an affix, and an offset.
MAX_OFFSET = 50

# "auto", None, or a list of templates and "auto".
ConjunctionsLike: TypeAlias = str | Sequence[str | Sequence[tuple[str, int]]] | None


def word_templates(
    window: int,
    prefixes: int,
    suffixes: int,
    conjunctions: ConjunctionsLike,
    attributes: list[str],
    extra_columns: list[str],
) -> list[Template]:
    """List the templates, given the user's `attributes` and those that are columns of `X`."""
    at_token = ["word", "pattern"]
    at_token += [f"prefix{n + 1}" for n in range(prefixes)]
    at_token += [f"suffix{n + 1}" for n in range(suffixes)]
    in_window = ["lower", "shape", *attributes]
    at_neighbours = ["caps", "suffix2"] if suffixes >= 2 else ["caps"]

    offsets = range(-window, window + 1)
    templates: list[Template] = [()]  # the bias
    templates += [((name, 0),) for name in at_token]
    templates += [((name, k),) for name in in_window for k in offsets]
    templates += [((name, k),) for name in at_neighbours for k in offsets if abs(k) <= 1]
    templates += expand_conjunctions(conjunctions, extra_columns, window)
    return list(dict.fromkeys(templates))


def check_conjunctions(conjunctions: object) -> None:
    """Require "auto", None, or a list of templates and "auto"."""
    is_list = isinstance(conjunctions, list | tuple) and all(map(_is_template, conjunctions))
    if not (
        conjunctions is None
        or is_list
        or (isinstance(conjunctions, str) and conjunctions == "auto")
    ):
        raise ValueError(
            "conjunctions must be 'auto', None or a list of templates such as "
            f"[('lower', -1), ('pos', 0)], with offsets within {MAX_OFFSET}, "
            f"got {conjunctions!r}"
        )


def expand_conjunctions(
    conjunctions: ConjunctionsLike, extra_columns: list[str], window: int
) -> Iterator[Template]:
    """Yield the templates, with "auto" replaced by the default ones that fit in the window."""
    if isinstance(conjunctions, str):
        conjunctions = [conjunctions]
    for template in conjunctions or ():
        if isinstance(template, str):
            for default in _default_templates(extra_columns, window):
                if all(abs(offset) <= window for _, offset in default):
                    yield default
        else:
            yield tuple((name, int(offset)) for name, offset in template)


def _default_templates(extra_columns: list[str], window: int) -> Iterator[Template]:
    for left, right in ((-1, 0), (0, 1), (-1, 1)):
        yield ("lower", left), ("lower", right)
    yield ("shape", -1), ("shape", 0), ("shape", 1)
    for name in extra_columns:
        for k in (-1, 1):
            yield ("lower", 0), (name, k)
            yield ("lower", k), (name, 0)
        for length in (2, 3):
            for first in range(-window, window + 2 - length):
                yield tuple((name, first + k) for k in range(length))


def _is_template(value: object) -> bool:
    match value:
        case str():
            return value == "auto"
        case [_, *_]:
            return all(map(_is_part, value))
    return False


def _is_part(part: object) -> bool:
    match part:
        case (str(), Integral() as offset):
            return abs(int(offset)) <= MAX_OFFSET
    return False
