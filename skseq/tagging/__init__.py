"""The base class of taggers, and the linear taggers."""

from skseq.tagging._base import DECODERS, BaseTagger
from skseq.tagging._crf import CRF
from skseq.tagging._linear import Contribution, Explanation
from skseq.tagging._memm import MEMM
from skseq.tagging._perceptron import StructuredPerceptron
from skseq.tagging._rows import RowClassifier
from skseq.tagging._training import (
    MAX_LABELS,
    Past,
    agree,
    class_costs,
    class_counts,
    constrained,
    declared_classes,
    weighted_labels,
)

__all__ = [
    "CRF",
    "DECODERS",
    "MAX_LABELS",
    "MEMM",
    "BaseTagger",
    "Contribution",
    "Explanation",
    "Past",
    "RowClassifier",
    "StructuredPerceptron",
    "agree",
    "class_costs",
    "class_counts",
    "constrained",
    "declared_classes",
    "weighted_labels",
]
