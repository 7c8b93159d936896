"""Inference on chains of scores. Nothing here knows about features or estimators."""

from skseq.chain._chain import Chain
from skseq.chain._checkpointed import CheckpointedChain
from skseq.chain._lattice import Arcs, Lattice
from skseq.chain._local_softmax import LabelHistories, LocalSoftmax, softmax
from skseq.chain._results import NoPathError, Posterior, require_paths
from skseq.chain._viterbi import viterbi, viterbi_tables

__all__ = [
    "Arcs",
    "Chain",
    "CheckpointedChain",
    "LabelHistories",
    "Lattice",
    "LocalSoftmax",
    "NoPathError",
    "Posterior",
    "require_paths",
    "softmax",
    "viterbi",
    "viterbi_tables",
]
