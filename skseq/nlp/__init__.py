"""Language applications: a dependency parser, a ranker and a summariser."""

from skseq.nlp._index import Index
from skseq.nlp._parser import DependencyParser
from skseq.nlp._ranker import MRFRanker
from skseq.nlp._summarizer import Summarizer

__all__ = ["DependencyParser", "Index", "MRFRanker", "Summarizer"]
