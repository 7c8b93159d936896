"""The base class of taggers, and the linear taggers."""

from skseq.tagging._base import BaseTagger
from skseq.tagging._crf import CRF
from skseq.tagging._linear import Contribution, Explanation
from skseq.tagging._memm import MEMM
from skseq.tagging._perceptron import StructuredPerceptron
from skseq.tagging._rows import RowClassifier

__all__ = [
    "CRF",
    "MEMM",
    "BaseTagger",
    "Contribution",
    "Explanation",
    "RowClassifier",
    "StructuredPerceptron",
]
