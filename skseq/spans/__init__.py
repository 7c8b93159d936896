"""Spans of tokens, and the tag schemes that write them as labels.

Two people, ``Ana María Ruiz`` and ``Luis``, side by side and then a word outside any span:

=======  =====  =====  =====  =====  ===
scheme   Ana    María  Ruiz   Luis   y
=======  =====  =====  =====  =====  ===
bio      B-PER  I-PER  I-PER  B-PER  O
iob1     I-PER  I-PER  I-PER  B-PER  O
bioes    B-PER  I-PER  E-PER  S-PER  O
bilou    B-PER  I-PER  L-PER  U-PER  O
bmes     B-PER  M-PER  E-PER  S-PER  O
bmeo     B-PER  M-PER  E-PER  B-PER  O
ioe2     I-PER  I-PER  E-PER  E-PER  O
ioe1     I-PER  I-PER  E-PER  I-PER  O
io       I-PER  I-PER  I-PER  I-PER  O
fields   PER    PER    PER    PER    O
=======  =====  =====  =====  =====  ===

Any scheme's labels may be spelled ``B-PER``, ``B_PER``, ``PER-B``, ``PER_B`` or just ``B``, with
the letter in either case, as long as they are all spelled alike. Plain fields are never detected:
ask for them with ``scheme="fields"``.

Labels are read as conlleval reads them, whatever the scheme: a span continues while a ``B``, ``I``
or ``M`` is followed by an ``I``, ``M``, ``E`` or ``L`` of the same type. A span is *well formed* in
a scheme if that scheme would write it with the same labels.
"""

from skseq.spans._functions import (
    Span,
    convert,
    detect_scheme,
    has_spans,
    labels_to_spans,
    spans_to_labels,
)
from skseq.spans._lists import check_span_lists
from skseq.spans._names import check_label_names, name_classes, name_labels
from skseq.spans._schemes import FIELDS, SCHEME_TABLE, SCHEMES, ParsedLabels, scheme_letters
from skseq.spans._spelling import Spelling, parse_label
from skseq.spans._table import SpanArrays, SpanTable

__all__ = [
    "FIELDS",
    "SCHEMES",
    "SCHEME_TABLE",
    "ParsedLabels",
    "Span",
    "SpanArrays",
    "SpanTable",
    "Spelling",
    "check_label_names",
    "check_span_lists",
    "convert",
    "detect_scheme",
    "has_spans",
    "labels_to_spans",
    "name_classes",
    "name_labels",
    "parse_label",
    "scheme_letters",
    "spans_to_labels",
]
