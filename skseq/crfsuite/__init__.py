"""The interface of sklearn-crfsuite on skseq's models, and CRFsuite's files.

``import skseq.crfsuite as sklearn_crfsuite`` is the whole migration.
"""

from skseq.crfsuite import metrics, scorers, utils
from skseq.crfsuite._data import read_data, write_data
from skseq.crfsuite._estimator import CRF
from skseq.crfsuite._model_file import read_model, write_model

__all__ = [
    "CRF",
    "metrics",
    "read_data",
    "read_model",
    "scorers",
    "utils",
    "write_data",
    "write_model",
]
