"""Pictures of models, like scikit-learn's displays. All but `SpanDisplay` need matplotlib."""

from skseq.plot._curves import LossCurveDisplay, StatesDisplay
from skseq.plot._graphs import NetworkDisplay, TreeDisplay
from skseq.plot._spans import SpanDisplay
from skseq.plot._tables import MarginalsDisplay, TopWeightsDisplay, TransitionDisplay

__all__ = [
    "LossCurveDisplay",
    "MarginalsDisplay",
    "NetworkDisplay",
    "SpanDisplay",
    "StatesDisplay",
    "TopWeightsDisplay",
    "TransitionDisplay",
    "TreeDisplay",
]
