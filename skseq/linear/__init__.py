"""Sparse weights of features by labels, and the objectives that they are trained on."""

from skseq.linear._chain_loss import ChainLoss, Edges
from skseq.linear._layout import Layout
from skseq.linear._train import train
from skseq.linear._weights import Weights

__all__ = ["ChainLoss", "Edges", "Layout", "Weights", "train"]
