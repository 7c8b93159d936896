"""Format 1 of the parser, the ranker and the summariser."""

from skseq.io._saving.format1.common import Converter

CONVERTERS: dict[str, Converter] = {}
