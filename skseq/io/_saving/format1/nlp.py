"""Format 1 of the parser, the ranker and the summariser."""

from skseq.io._saving.format1.common import Converter, Fields, convergence, fields, vocabulary
from skseq.io._saving.values import StoredObject


def _parser(old: StoredObject) -> Fields | None:
    parser = fields(old)
    if "relations_" not in parser:
        return None
    first, *second = map(fields, parser["_models"])
    labeller = fields(parser["_labeller"])
    return {
        "relations": parser["relations_"],
        "lexicon": _lexicon(parser["_lexicon"]),
        "first_order_weights": first["weights"],
        "second_order_weights": second[0]["weights"] if second else None,
        "projective": first["projective"],
        "max_sweeps": first["n_sweeps"],
        "max_heads": first["n_heads"],
        "dependent_tagger": labeller["inner"],
        "root_tagger": labeller["roots"],
        "convergence": convergence(old),
    }


def _lexicon(old: StoredObject) -> Fields:
    lexicon = fields(old)
    return {
        "word_key": lexicon["_word_key"],
        "tag_key": lexicon["_tag_key"],
        "keys": lexicon["_keys"],
        "morphology": [{"key": key, "name": name} for key, name in lexicon["_traits"]],
        "vocabularies": {
            name: vocabulary(strings) for name, strings in lexicon["_vocabularies"].items()
        },
    }


def _index(old: StoredObject) -> Fields:
    index = fields(old)
    return {
        "ids": index["ids"],
        "terms": vocabulary(index["_terms"]),
        "tokens": index["_tokens"],
        "offsets": index["_offsets"],
        "analysis": index["_analysis"],
        "stemmer": index["_stemmer"],
    }


def _ranker(old: StoredObject) -> Fields | None:
    ranker = fields(old)
    if "index_" not in ranker:
        return None
    form, line = fields(ranker["_form"]), ranker["_line"]
    return {
        "index": ranker["index_"],
        "dependence": form["dependence"],
        "window": form["window"],
        "background": form["background"],
        "weights": ranker["weights_"],
        "smoothing": ranker["smoothing_"],
        "calibration": line and dict(zip(("slope", "intercept", "min_std"), line, strict=True)),
    }


def _summarizer(old: StoredObject) -> Fields | None:
    summarizer = fields(old)
    if "classifier_" not in summarizer:
        return None
    return {"feature_names": summarizer["feature_names_"], "classifier": summarizer["classifier_"]}


CONVERTERS: dict[str, Converter] = {
    "skseq.DependencyParser": _parser,
    "skseq.MRFRanker": _ranker,
    "skseq.Summarizer": _summarizer,
    "skseq.nlp.Index": _index,
}
