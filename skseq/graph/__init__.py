"""Discrete graphical models: factors, Bayesian and Markov networks, and inference on them."""

from skseq.graph._bayesian import BayesianNetwork, as_conditional
from skseq.graph._classifier import BayesianNetworkClassifier
from skseq.graph._factor import Factor, check_table_size
from skseq.graph._factor_graph import Beliefs, FactorGraph
from skseq.graph._intervals import Interval
from skseq.graph._junction_tree import TooLargeError
from skseq.graph._markov import MarkovNetwork

__all__ = [
    "BayesianNetwork",
    "BayesianNetworkClassifier",
    "Beliefs",
    "Factor",
    "FactorGraph",
    "Interval",
    "MarkovNetwork",
    "TooLargeError",
    "as_conditional",
    "check_table_size",
]
