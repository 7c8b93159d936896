"""Format 1 of the emission families, and of naive Bayes, mixtures and k-means."""

from skseq.io._saving.format1.common import Converter

CONVERTERS: dict[str, Converter] = {}
