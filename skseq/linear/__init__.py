"""Sparse weights of features by labels, and the ways to learn them."""

from skseq.linear._edges import MAX_COLUMNS, Edges, Intercepts
from skseq.linear._layout import Layout
from skseq.linear._likelihoods import ChainLoss, LocalLoss
from skseq.linear._loss import Loss
from skseq.linear._pattern import Ledger, Pattern, column_names, named
from skseq.linear._perceptron import train_perceptron
from skseq.linear._rules import Rule
from skseq.linear._task import Examples, Task
from skseq.linear._train import Problem, Schedule, Trained, likelihood_of
from skseq.linear._weights import Matched, Weights

__all__ = [
    "MAX_COLUMNS",
    "ChainLoss",
    "Edges",
    "Examples",
    "Intercepts",
    "Layout",
    "Ledger",
    "LocalLoss",
    "Loss",
    "Matched",
    "Pattern",
    "Problem",
    "Rule",
    "Schedule",
    "Task",
    "Trained",
    "Weights",
    "column_names",
    "likelihood_of",
    "named",
    "train_perceptron",
]
