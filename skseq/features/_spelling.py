"""What can be told from a word's spelling, in any script. It needs only the standard library."""

import re
import unicodedata
from functools import partial
from operator import itemgetter

_LONG_RUN = re.compile(r"(.)\1+", re.DOTALL)
_AFFIX = re.compile(r"(prefix|suffix)([1-9][0-9]*)")

# Japanese marks kinds of word by script, as other languages do by case.
_SCRIPTS = {"HIRAGANA": "H", "KATAKANA": "K", "CJK": "C"}


class _CharacterClasses(dict[int, str]):
    """A table for `str.translate`, from a character to its class, filled as it is used."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if category in ("Lu", "Lt"):
            symbol = "X"
        elif category == "Ll":
            symbol = "x"
        elif category[0] == "L":
            symbol = _SCRIPTS.get(re.split("[ -]", unicodedata.name(character, ""))[0], "a")
        else:  # a combining mark belongs to its letter
            symbol = {"N": "d", "M": ""}.get(category[0], character)
        self[code] = symbol
        return symbol


_CLASSES = _CharacterClasses()


def is_spelling(name: str) -> bool:
    """Tell whether `spell` knows this attribute."""
    return name in ("word", "lower", "caps", "shape", "pattern") or bool(_AFFIX.fullmatch(name))


def spell(words: list[str], names: list[str]) -> list[list[str]]:
    """Give each named attribute of each word."""
    lower = [word.lower() for word in map(partial(unicodedata.normalize, "NFC"), words)]
    patterns = [word.translate(_CLASSES) for word in words]
    columns = []
    for name in names:
        affix = _AFFIX.fullmatch(name)
        if affix:
            side, length = affix[1], int(affix[2])
            cut = itemgetter(slice(length) if side == "prefix" else slice(-length, None))
            columns.append(list(map(cut, lower)))
        elif name in _FROM_PATTERN:
            known = {pattern: _FROM_PATTERN[name](pattern) for pattern in set(patterns)}
            columns.append([known[pattern] for pattern in patterns])
        else:
            columns.append(words if name == "word" else lower)
    return columns


def _caps(pattern: str) -> str:
    if "X" not in pattern:
        return "lower" if "x" in pattern else "none"
    if "x" not in pattern:
        return "upper"
    return "title" if pattern[0] == "X" else "mixed"


_FROM_PATTERN = {
    "caps": _caps,
    "shape": lambda pattern: _LONG_RUN.sub(r"\1", pattern),
    "pattern": lambda pattern: _LONG_RUN.sub(lambda run: run[0][:4], pattern),
}
