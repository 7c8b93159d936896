"""The `conjunctions` parameter of `TokenFeatures`."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

from skseq.features._templates import Template

# The most that a window, an affix or an offset may be.
MAX_REACH = 50


def check_conjunctions(given: Any) -> None:
    """Require "auto", None, or a list of templates and "auto"."""
    is_list = isinstance(given, list | tuple) and all(map(_is_template, given))
    if not (given is None or is_list or (isinstance(given, str) and given == "auto")):
        raise ValueError(
            "conjunctions must be 'auto', None or a list of templates such as "
            f"[('lower', -1), ('pos', 0)], with offsets within {MAX_REACH}, got {given!r}"
        )


def expand_conjunctions(given: Any, further: list[str], window: int) -> Iterator[Template]:
    """Yield the templates, for tokens with these `further` columns."""
    for template in [given] if isinstance(given, str) else given or ():
        if isinstance(template, str):
            yield from (t for t in _usual(further, window) if all(abs(k) <= window for _, k in t))
        else:
            yield tuple((name, int(offset)) for name, offset in template)


def _usual(further: list[str], window: int) -> Iterator[Template]:
    for left, right in ((-1, 0), (0, 1), (-1, 1)):
        yield ("lower", left), ("lower", right)
    yield ("shape", -1), ("shape", 0), ("shape", 1)
    for name in further:
        for k in (-1, 1):
            yield ("lower", 0), (name, k)
            yield ("lower", k), (name, 0)
        for length in (2, 3):
            for first in range(-window, window + 2 - length):
                yield tuple((name, first + k) for k in range(length))


def _is_template(value: Any) -> bool:
    match value:
        case str():
            return value == "auto"
        case [_, *_]:
            return all(map(_is_part, value))
    return False


def _is_part(part: Any) -> bool:
    match part:
        case (str(), Integral() as offset):
            return abs(int(offset)) <= MAX_REACH
    return False
