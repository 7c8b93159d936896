"""Hidden Markov models: without labels, as a tagger, and as a classifier of sequences."""

from skseq.hmm._classifier import HMMClassifier
from skseq.hmm._forecasting import Simulation
from skseq.hmm._hmm import HMM
from skseq.hmm._predictive import Forecast
from skseq.hmm._rows import RowClusterer
from skseq.hmm._stream import HMMStream
from skseq.hmm._tagger import HMMTagger

__all__ = [
    "HMM",
    "Forecast",
    "HMMClassifier",
    "HMMStream",
    "HMMTagger",
    "RowClusterer",
    "Simulation",
]
