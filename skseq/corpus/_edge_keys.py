"""Keys by which the input itself asks for edge features, as a bigram template does."""

import re

from skseq.corpus._corpus import Corpus

EDGE_SUFFIX = "@edge"

# In a marked name, one of these bytes ends the key.
_END_OF_EDGE_KEY = re.compile(EDGE_SUFFIX.encode() + rb"[\xf8-\xfc]")


def refuse_edge_keys(corpus: Corpus, estimator: str) -> None:
    """Raise if the corpus asks for edge features, which this estimator would ignore."""
    if _END_OF_EDGE_KEY.search(corpus.names.data.data):
        raise ValueError(
            f"X has keys that end in {EDGE_SUFFIX!r}, as from B and * templates, but this "
            f"{estimator} has no edge features. Give them to a CRF, or read them as unigram "
            "templates with TemplateFeatures(..., edge_features=False)"
        )
