"""Keeps pytest from importing, for their doctests, the packages whose extras are absent."""

from importlib.util import find_spec

collect_ignore = [name for name, need in {"neural": "torch"}.items() if not find_spec(need)]
