"""Optimisers, work on blocks of data, and progress. Nothing here knows about models."""

from skseq.learn._early_stopping import EarlyStopping
from skseq.learn._lbfgs import Evaluation, Objective, Penalty, Result, minimize
from skseq.learn._progress import progress_bar
from skseq.learn._workers import Workers, cut_blocks

__all__ = [
    "EarlyStopping",
    "Evaluation",
    "Objective",
    "Penalty",
    "Result",
    "Workers",
    "cut_blocks",
    "minimize",
    "progress_bar",
]
