"""Format 1 of the emission families, and of naive Bayes, mixtures and k-means."""

from skseq.io._saving.format1.common import Converter, Fields, fields
from skseq.io._saving.values import StoredObject


def emission(old: StoredObject) -> Fields:
    """Give the field "emission" of an estimator that holds a fitted family."""
    attributes = fields(old)
    return {
        "name": attributes["emission_"],
        "family": attributes["distribution_"],
        "settings": attributes["_settings"],
    }


CONVERTERS: dict[str, Converter] = {}
