"""Estimators that make one decision for each row."""

from skseq.flat._kmeans import KMeans
from skseq.flat._mixture import GaussianMixture
from skseq.flat._naive_bayes import NaiveBayes

__all__ = ["GaussianMixture", "KMeans", "NaiveBayes"]
