"""Format 1 of the SVM, linear regression and RowClassifier."""

from skseq.io._saving.format1.common import Converter

CONVERTERS: dict[str, Converter] = {}
