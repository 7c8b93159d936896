"""Pictures of models, like scikit-learn's displays. All but `SpanDisplay` need matplotlib."""

from skseq.plot._curves import LossCurveDisplay
from skseq.plot._graphs import NetworkDisplay, TreeDisplay
from skseq.plot._residuals import PseudoResidualsDisplay
from skseq.plot._spans import SpanDisplay
from skseq.plot._states import StatesDisplay
from skseq.plot._tables import MarginalsDisplay, TopWeightsDisplay, TransitionDisplay

__all__ = [
    "LossCurveDisplay",
    "MarginalsDisplay",
    "NetworkDisplay",
    "PseudoResidualsDisplay",
    "SpanDisplay",
    "StatesDisplay",
    "TopWeightsDisplay",
    "TransitionDisplay",
    "TreeDisplay",
]
