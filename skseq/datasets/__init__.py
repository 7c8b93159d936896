"""A small corpus that ships with the package, for examples and first tries."""

import re
from importlib.resources import files

from skseq.spans import spans_to_labels

__all__ = ["load_sample"]

# A span such as "[PER Maria Okafor]", or a word outside any span.
_SPAN_OR_WORD = re.compile(r"\[([A-Z]+) ([^\]]+)\]|(\S+)")


def load_sample() -> tuple[list[list[str]], list[list[str]]]:
    """Load English sentences with their people, organisations and places marked.

    A language model wrote the sentences and they are model-labelled. The people, firms and events
    are invented. The corpus is for trying the library, and too small for judging a method.

    Returns
    -------
    X : list of lists of str
        The words.
    y : list of lists of str
        BIO labels of the types PER, ORG and LOC.

    Examples
    --------
    >>> X, y = load_sample()
    >>> list(zip(X[0], y[0]))[:3]
    [('Maria', 'B-PER'), ('Okafor', 'I-PER'), ('joined', 'O')]
    """
    X, y = [], []
    for line in (files("skseq.datasets") / "sample.txt").read_text("utf-8").splitlines():
        words: list[str] = []
        spans = []
        for span_type, span_text, word in _SPAN_OR_WORD.findall(line):
            start = len(words)
            words += (span_text or word).split()
            if span_type:
                spans.append((start, len(words), span_type))
        X.append(words)
        y.append(spans_to_labels(spans, len(words)))
    return X, y
