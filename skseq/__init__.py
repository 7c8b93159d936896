"""Probabilistic sequence models as scikit-learn estimators."""

from skseq import datasets, io, metrics, model_selection, spans
from skseq.corpus import Corpus
from skseq.features import SentenceFeatures, TokenFeatures, TokenUnion
from skseq.tagging import CRF

__version__ = "0.1.0"

__all__ = [
    "CRF",
    "Corpus",
    "SentenceFeatures",
    "TokenFeatures",
    "TokenUnion",
    "datasets",
    "io",
    "metrics",
    "model_selection",
    "spans",
]
