"""The base class of taggers, the reading of their training data, and the linear taggers."""

from typing import TYPE_CHECKING

from skseq._lazy import lazy_attributes

if TYPE_CHECKING:
    from skseq.tagging._bags import constrain_shards, largest_weight
    from skseq.tagging._base import BaseTagger
    from skseq.tagging._class_weights import fit_class_weights, read_class_weights
    from skseq.tagging._constraints import (
        MAX_LABELS,
        Constraints,
        SchemeMixin,
        constrain_labels,
        stream_classes,
    )
    from skseq.tagging._crf import CRF
    from skseq.tagging._crf_cv import CRFCV
    from skseq.tagging._explanation import Contribution, Explanation
    from skseq.tagging._fitting import read_training_data
    from skseq.tagging._folds import guard_fold_probabilities
    from skseq.tagging._memm import MEMM
    from skseq.tagging._perceptron import StructuredPerceptron
    from skseq.tagging._queries import DECODERS, ChainEstimator
    from skseq.tagging._row_adapter import RowAdapter
    from skseq.tagging._rows import RowClassifier
    from skseq.tagging._scored import PrecomputedScores, ScoredInput
    from skseq.tagging._stacked import StackedTagger
    from skseq.tagging._tag_schemes import SCHEMES
else:
    __getattr__, __dir__ = lazy_attributes(
        __name__,
        {
            "_bags": ["constrain_shards", "largest_weight"],
            "_base": ["BaseTagger"],
            "_class_weights": ["fit_class_weights", "read_class_weights"],
            "_constraints": [
                "MAX_LABELS",
                "Constraints",
                "SchemeMixin",
                "constrain_labels",
                "stream_classes",
            ],
            "_crf": ["CRF"],
            "_crf_cv": ["CRFCV"],
            "_explanation": ["Contribution", "Explanation"],
            "_fitting": ["read_training_data"],
            "_folds": ["guard_fold_probabilities"],
            "_memm": ["MEMM"],
            "_perceptron": ["StructuredPerceptron"],
            "_queries": ["DECODERS", "ChainEstimator"],
            "_row_adapter": ["RowAdapter"],
            "_rows": ["RowClassifier"],
            "_scored": ["PrecomputedScores", "ScoredInput"],
            "_stacked": ["StackedTagger"],
            "_tag_schemes": ["SCHEMES"],
        },
    )

__all__ = [
    "CRF",
    "CRFCV",
    "DECODERS",
    "MAX_LABELS",
    "MEMM",
    "SCHEMES",
    "BaseTagger",
    "ChainEstimator",
    "Constraints",
    "Contribution",
    "Explanation",
    "PrecomputedScores",
    "RowAdapter",
    "RowClassifier",
    "SchemeMixin",
    "ScoredInput",
    "StackedTagger",
    "StructuredPerceptron",
    "constrain_labels",
    "constrain_shards",
    "fit_class_weights",
    "guard_fold_probabilities",
    "largest_weight",
    "read_class_weights",
    "read_training_data",
    "stream_classes",
]
