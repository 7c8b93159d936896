"""Inference on chains of scores. Nothing here knows about features or estimators."""

from skseq.chain._chain import Chain
from skseq.chain._lattice import Arcs, Lattice
from skseq.chain._results import NoPathError, Posterior

__all__ = ["Arcs", "Chain", "Lattice", "NoPathError", "Posterior"]
