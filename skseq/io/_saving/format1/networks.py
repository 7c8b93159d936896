"""Format 1 of the factors and networks."""

from skseq.io._saving.format1.common import Converter

CONVERTERS: dict[str, Converter] = {}
