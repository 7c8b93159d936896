"""Tagged spans as HTML."""

import zlib
from collections.abc import Iterable, Mapping
from html import escape
from numbers import Integral
from typing import Any, Self

from sklearn.base import BaseEstimator

from skseq._typing import LabelNamesLike
from skseq.plot._base import COLOURS, final_step_and_input
from skseq.spans import Span, labels_to_spans, spans_to_labels


class SpanDisplay:
    """A sentence with its spans highlighted. A notebook shows it as HTML, and `print` as text.

    Parameters
    ----------
    tokens : list of words, or of dicts that hold one
    spans : list of Span, or a label for each token
        Spans may not overlap.
    scheme, label_names
        How to read labels, as in `skseq.spans.labels_to_spans`.

    Examples
    --------
    >>> SpanDisplay(["Nora", "Quist", "sings"], ["B-PER", "I-PER", "O"])
    [Nora Quist]PER sings
    """

    def __init__(
        self,
        tokens: Iterable[object],
        spans: Iterable[Any],
        *,
        scheme: str | None = None,
        label_names: LabelNamesLike = None,
    ) -> None:
        if isinstance(tokens, str):
            raise TypeError("expected a list of tokens, got one string; split it first")
        self.tokens = [
            str(token.get("word", token) if isinstance(token, Mapping) else token)
            for token in tokens
        ]
        spans = list(spans)
        if spans and isinstance(spans[0], str | Integral):
            if len(spans) != len(self.tokens):
                raise ValueError(f"there are {len(self.tokens)} tokens, but {len(spans)} labels")
            spans = labels_to_spans(spans, scheme=scheme, label_names=label_names)
        spans_to_labels(spans, len(self.tokens))  # which refuses overlaps
        self.spans = sorted(Span(*span) for span in spans)

    @classmethod
    def from_estimator(
        cls, estimator: BaseEstimator, sentence: Iterable[object], *, scheme: str | None = None
    ) -> Self:
        """Show the spans that a tagger or a Pipeline finds, each with its probability."""
        model, X = final_step_and_input(estimator, [sentence], "predict_spans")
        return cls(sentence, model.predict_spans(X, scheme=scheme)[0])

    def __repr__(self) -> str:
        return " ".join(f"[{text}]{span.label}" if span else text for text, span in self._runs())

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_html(self) -> str:
        """Give one element, in which all of the text is escaped."""
        parts = (_highlight(text, span) if span else escape(text) for text, span in self._runs())
        # The classes keep a notebook from reading dollar signs as TeX.
        attributes = 'class="tex2jax_ignore mathjax_ignore" style="line-height:2.2"'
        return f"<div {attributes}>{' '.join(parts)}</div>"

    def _runs(self) -> list[tuple[str, Span | None]]:
        """Cut the sentence into spans and the text between them, which has None for its span."""
        runs: list[tuple[list[str], Span | None]] = []
        position = 0
        for span in self.spans:
            runs.append((self.tokens[position : span.start], None))
            runs.append((self.tokens[span.start : span.end], span))
            position = span.end
        runs.append((self.tokens[position:], None))
        return [(" ".join(words), span) for words, span in runs if words]


def _highlight(text: str, span: Span) -> str:
    colour = COLOURS[zlib.crc32(ascii(span.label).encode()) % len(COLOURS)]
    note = span.label if span.probability is None else f"{span.label} {span.probability:.2f}"
    style = f"background:{colour}55;color:inherit;padding:.2em .4em;border-radius:.3em"
    return f'<mark style="{style}">{escape(text)} <small><b>{escape(note)}</b></small></mark>'
