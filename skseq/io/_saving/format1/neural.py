"""Format 1 of the neural tagger and of encoders."""

from skseq.io._saving.format1.common import Converter

CONVERTERS: dict[str, Converter] = {}
