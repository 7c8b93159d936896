"""The interfaces of sklearn-crfsuite and python-crfsuite on skseq's models, and CRFsuite's files.

``import skseq.crfsuite as sklearn_crfsuite``, or ``as pycrfsuite``, is the whole migration.
"""

from skseq.crfsuite import metrics, scorers, utils
from skseq.crfsuite._data import read_data, write_data
from skseq.crfsuite._eli5 import register_with_eli5 as _register_with_eli5
from skseq.crfsuite._estimator import CRF
from skseq.crfsuite._items import ItemSequence
from skseq.crfsuite._model_file import read_model, write_model
from skseq.crfsuite._tagger import Tagger
from skseq.crfsuite._trainer import BaseTrainer, Trainer

__all__ = [
    "CRF",
    "BaseTrainer",
    "ItemSequence",
    "Tagger",
    "Trainer",
    "metrics",
    "read_data",
    "read_model",
    "scorers",
    "utils",
    "write_data",
    "write_model",
]

_register_with_eli5()
