"""Optimisers, work on blocks of data, and progress. Nothing here knows about models."""

from skseq.learn._bags import over_bags
from skseq.learn._classical import conjugate_gradient, iterative_scaling
from skseq.learn._early_stopping import EarlyStopping
from skseq.learn._em import MAX_STARTS, Climb, best_climb
from skseq.learn._lbfgs import PERIOD, Evaluation, Objective, Penalty, Result, minimize
from skseq.learn._progress import is_verbose, progress_bar, warn_unconverged
from skseq.learn._sgd import Descent
from skseq.learn._shards import Shards, is_bag, shards_of
from skseq.learn._sums import add, extended
from skseq.learn._temperature import cooled, fit_temperature
from skseq.learn._workers import Workers, aside, cut_blocks, stretches

__all__ = [
    "MAX_STARTS",
    "PERIOD",
    "Climb",
    "Descent",
    "EarlyStopping",
    "Evaluation",
    "Objective",
    "Penalty",
    "Result",
    "Shards",
    "Workers",
    "add",
    "aside",
    "best_climb",
    "conjugate_gradient",
    "cooled",
    "cut_blocks",
    "extended",
    "fit_temperature",
    "is_bag",
    "is_verbose",
    "iterative_scaling",
    "minimize",
    "over_bags",
    "progress_bar",
    "shards_of",
    "stretches",
    "warn_unconverged",
]
