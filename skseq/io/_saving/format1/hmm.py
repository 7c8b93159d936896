"""Format 1 of the hidden Markov models."""

from skseq.io._saving.format1.common import Converter

CONVERTERS: dict[str, Converter] = {}
