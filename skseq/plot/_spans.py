"""Tagged spans as HTML."""

import zlib
from collections.abc import Mapping
from html import escape
from typing import Any, Self

from skseq.plot._base import COLOURS, through
from skseq.spans import Span, labels_to_spans, spans_to_labels


class SpanDisplay:
    """A sentence with its spans highlighted. A notebook shows it as HTML, and `print` as text.

    Parameters
    ----------
    tokens : list of words, or of dicts that hold one
    spans : list of Span, or a label for each token
        Spans may not overlap.

    Examples
    --------
    >>> SpanDisplay(["Nora", "Quist", "sings"], ["B-PER", "I-PER", "O"])
    [Nora Quist]PER sings
    """

    def __init__(self, tokens: Any, spans: Any) -> None:
        if isinstance(tokens, str):
            raise TypeError("expected a list of tokens, got one string; split it first")
        self.tokens = [
            str(own.get("word", own) if isinstance(own, Mapping) else own) for own in tokens
        ]
        if (spans := list(spans)) and isinstance(spans[0], str):
            if len(spans) != len(self.tokens):
                raise ValueError(f"there are {len(self.tokens)} tokens, but {len(spans)} labels")
            spans = labels_to_spans(spans)
        spans_to_labels(spans, len(self.tokens))  # which refuses overlaps
        self.spans = sorted(Span(*own) for own in spans)

    @classmethod
    def from_estimator(cls, estimator: Any, sentence: Any) -> Self:
        """Show the spans that a tagger or a Pipeline finds, each with its probability."""
        model, X = through(estimator, [sentence], "predict_spans")
        return cls(sentence, model.predict_spans(X)[0])

    def __repr__(self) -> str:
        return " ".join(f"[{text}]{span.label}" if span else text for text, span in self._runs())

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_html(self) -> str:
        """Give one element, in which all of the text is escaped."""
        parts = (_marked(text, span) if span else escape(text) for text, span in self._runs())
        # The classes keep a notebook from reading dollar signs as TeX.
        attributes = 'class="tex2jax_ignore mathjax_ignore" style="line-height:2.2"'
        return f"<div {attributes}>{' '.join(parts)}</div>"

    def _runs(self) -> list[tuple[str, Span | None]]:
        runs: list[tuple[list[str], Span | None]] = []
        for span, at in zip(self.spans, [0, *(own.end for own in self.spans)], strict=False):
            runs += [
                (self.tokens[at : span.start], None),
                (self.tokens[span.start : span.end], span),
            ]
        runs.append((self.tokens[self.spans[-1].end if self.spans else 0 :], None))
        return [(" ".join(words), span) for words, span in runs if words]


def _marked(text: str, span: Span) -> str:
    colour = COLOURS[zlib.crc32(ascii(span.label).encode()) % len(COLOURS)]
    note = span.label if span.probability is None else f"{span.label} {span.probability:.2f}"
    style = f"background:{colour}55;color:inherit;padding:.2em .4em;border-radius:.3em"
    return f'<mark style="{style}">{escape(text)} <small><b>{escape(note)}</b></small></mark>'
