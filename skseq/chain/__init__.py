"""Inference on chains of scores. Nothing here knows about features or estimators."""

from skseq.chain._chain import Chain
from skseq.chain._choices import Choices, States, softmax
from skseq.chain._lattice import Arcs, Lattice
from skseq.chain._results import NoPathError, Posterior, require_paths
from skseq.chain._segmented import Segmented
from skseq.chain._viterbi import viterbi, viterbi_tables

__all__ = [
    "Arcs",
    "Chain",
    "Choices",
    "Lattice",
    "NoPathError",
    "Posterior",
    "Segmented",
    "States",
    "require_paths",
    "softmax",
    "viterbi",
    "viterbi_tables",
]
