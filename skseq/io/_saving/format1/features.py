"""Format 1 of the transformers."""

from skseq.io._saving.format1.common import Converter, Fields, fields, vocabulary
from skseq.io._saving.values import StoredObject


def _case_features(old: StoredObject) -> Fields | None:
    model = fields(old)
    if "counts_" not in model:
        return None
    return {"words": vocabulary(model["_vocabulary"]), "counts": model["counts_"]}


def _gazetteer_features(old: StoredObject) -> Fields | None:
    model = fields(old)
    if "_indices" not in model:
        return None
    ((ignore_case, index),) = model["_indices"].items()
    # The index also held each prefix of a phrase, with no names.
    phrases = {words: names for words, names in index.items() if names}
    return {"phrases": phrases, "ignore_case": bool(ignore_case)}


def _hashed_features(old: StoredObject) -> Fields | None:
    model = fields(old)
    return {"transformer": model["transformer_"]} if "transformer_" in model else None


def _token_features(old: StoredObject) -> Fields | None:
    model = fields(old)
    return {"columns": model["columns_"]} if "columns_" in model else None


def _token_union(old: StoredObject) -> Fields | None:
    model = fields(old)
    return {"transformers": dict(model["transformers_"])} if "transformers_" in model else None


def _word_vectors(old: StoredObject) -> Fields | None:
    model = fields(old)
    if "vectors_" not in model:
        return None
    return {"words": vocabulary(model["_vocabulary"]), "vectors": model["vectors_"]}


CONVERTERS: dict[str, Converter] = {
    "skseq.CaseFeatures": _case_features,
    "skseq.GazetteerFeatures": _gazetteer_features,
    "skseq.HashedFeatures": _hashed_features,
    "skseq.TokenFeatures": _token_features,
    "skseq.TokenUnion": _token_union,
    "skseq.WordVectors": _word_vectors,
}
