"""Format 1 of the feature transformers."""

from skseq.io._saving.format1.common import Converter

CONVERTERS: dict[str, Converter] = {}
