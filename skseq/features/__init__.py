"""Transformers from sequences of words to sequences of features."""

from skseq.features._base import SequenceTransformer
from skseq.features._case import CaseFeatures
from skseq.features._character_features import CharacterFeatures
from skseq.features._columns import read_columns, to_column
from skseq.features._hashing import HashedFeatures
from skseq.features._lexicons import GazetteerFeatures, TriggerFeatures
from skseq.features._sentence import SentenceFeatures
from skseq.features._spelling import spell
from skseq.features._template_features import TemplateFeatures
from skseq.features._templates import Column, apply_templates
from skseq.features._token_features import TokenFeatures
from skseq.features._union import TokenUnion
from skseq.features._word_vectors import WordVectors

__all__ = [
    "CaseFeatures",
    "CharacterFeatures",
    "Column",
    "GazetteerFeatures",
    "HashedFeatures",
    "SentenceFeatures",
    "SequenceTransformer",
    "TemplateFeatures",
    "TokenFeatures",
    "TokenUnion",
    "TriggerFeatures",
    "WordVectors",
    "apply_templates",
    "read_columns",
    "spell",
    "to_column",
]
