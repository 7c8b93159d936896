"""The base class of taggers, and the linear taggers."""

from skseq.tagging._base import BaseTagger
from skseq.tagging._crf import CRF
from skseq.tagging._linear import Contribution, Explanation
from skseq.tagging._rows import RowClassifier

__all__ = ["CRF", "BaseTagger", "Contribution", "Explanation", "RowClassifier"]
