"""The names that headers give to columns."""

import re
from collections.abc import Sequence

# For each kind of column its usual headings, the likeliest first, as `normalised` spells them.
_HEADINGS = {
    "word": "word token form words tokens wordform tokentext tok char character text",
    "label": "label labels ner nertag nertags nerlabel netag ne bio biotag biolabel iob iobtag "
    "tag tags entity entitytag entitytype class target gold annotation",
    "chunk": "chunk chunktag chunktags",
    "pos": "pos postag postags upos xpos",
    "predicted": "predicted prediction",
    "sentence": "sentence sentenceid sentid sent sid sentenceidx sentidx sentenceindex "
    "sentencenumber sentenceno sentencenum sentencenr sentno sentnum sequence sequenceid seqid",
    "document": "document documentid doc docid file filename",
}
_KINDS = {heading: kind for kind, headings in _HEADINGS.items() for heading in headings.split()}


def normalised(heading: str) -> str:
    """Leave out case, spaces and punctuation, so that "Sentence #" is "sentence"."""
    return re.sub(r"[\W_]+", "", heading.casefold())


def is_named_header(fields: Sequence[str]) -> bool:
    """Say whether a row has the usual headings of words and of some other column."""
    kinds = {_KINDS.get(normalised(field)) for field in fields}
    return "word" in kinds and len(kinds - {None}) > 1


def has_usual_heading(fields: Sequence[str]) -> bool:
    """Say whether any field is a usual heading."""
    return any(normalised(field) in _KINDS for field in fields)


def find_column(header: Sequence[str], name: str) -> int | None:
    """Give the position of the column with this name, or with a usual heading of that kind.

    Without a column of labels, those of chunks, parts of speech or predictions are the labels.
    """
    headings = list(map(normalised, header))
    kinds = ("label", "chunk", "pos", "predicted") if name == "label" else (name,)
    wanted = [heading for kind in kinds for heading in _HEADINGS.get(kind, "").split()]
    if name == "sentence":  # beside "sentence_id", a column "sentence" holds its text
        wanted = [*wanted[1:], wanted[0]]
    for heading in wanted or [normalised(name)]:
        if heading in headings:
            return headings.index(heading)
    return None
