"""Inference on chains of scores. Nothing here knows about features or estimators."""

from skseq.chain._chain import Chain, NoPathError, Posterior

__all__ = ["Chain", "NoPathError", "Posterior"]
