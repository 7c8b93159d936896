"""Sparse weights of features by labels, and the objectives that they are trained on."""

from skseq.linear._chain_loss import ChainLoss, Examples
from skseq.linear._edges import Edges
from skseq.linear._layout import Layout
from skseq.linear._train import train
from skseq.linear._weights import Matched, Weights

__all__ = ["ChainLoss", "Edges", "Examples", "Layout", "Matched", "Weights", "train"]
