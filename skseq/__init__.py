"""Probabilistic sequence models as scikit-learn estimators."""

from skseq import datasets, io, metrics, model_selection, spans
from skseq.corpus import Corpus
from skseq.features import (
    CaseFeatures,
    GazetteerFeatures,
    SentenceFeatures,
    TokenFeatures,
    TokenUnion,
    TriggerFeatures,
    WordVectors,
)
from skseq.tagging import CRF, MEMM, RowClassifier, StructuredPerceptron

__version__ = "0.1.0"

__all__ = [
    "CRF",
    "MEMM",
    "CaseFeatures",
    "Corpus",
    "GazetteerFeatures",
    "RowClassifier",
    "SentenceFeatures",
    "StructuredPerceptron",
    "TokenFeatures",
    "TokenUnion",
    "TriggerFeatures",
    "WordVectors",
    "datasets",
    "io",
    "metrics",
    "model_selection",
    "spans",
]
