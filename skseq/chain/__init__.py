"""Inference on chains of scores. Nothing here knows about features or estimators."""

from skseq.chain._base import NoPathError, PathDistribution, Posterior, require_paths
from skseq.chain._chain import Chain
from skseq.chain._checkpointed import CheckpointedChain, forward_filter, is_long
from skseq.chain._lattice import Arcs, Lattice
from skseq.chain._local_softmax import LabelHistories, LocalSoftmax, softmax
from skseq.chain._scored import ScoredSequences, ScoreFunction
from skseq.chain._sequential import RowLists
from skseq.chain._viterbi import viterbi, viterbi_tables
from skseq.chain._windowed import Map, WindowedChain, suits_windows

__all__ = [
    "Arcs",
    "Chain",
    "CheckpointedChain",
    "LabelHistories",
    "Lattice",
    "LocalSoftmax",
    "Map",
    "NoPathError",
    "PathDistribution",
    "Posterior",
    "RowLists",
    "ScoreFunction",
    "ScoredSequences",
    "WindowedChain",
    "forward_filter",
    "is_long",
    "require_paths",
    "softmax",
    "suits_windows",
    "viterbi",
    "viterbi_tables",
]
