"""The base class of taggers, and the linear taggers."""

from skseq.tagging._base import BaseTagger
from skseq.tagging._crf import CRF

__all__ = ["CRF", "BaseTagger"]
