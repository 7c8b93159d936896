"""Transformers from sequences of words to sequences of features."""

from skseq.features._sentence import SentenceFeatures
from skseq.features._token_features import TokenFeatures
from skseq.features._union import TokenUnion

__all__ = ["SentenceFeatures", "TokenFeatures", "TokenUnion"]
