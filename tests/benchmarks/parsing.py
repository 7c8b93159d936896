"""Train and score the dependency parser on three treebanks."""

import resource
import time

from common import DATA, in_new_process, row, seconds, table
from sklearn.pipeline import make_pipeline

from skseq import CRF, DependencyParser, TokenFeatures
from skseq.io import read_conllu
from skseq.metrics import las_score, uas_score

BANKS = {
    "EWT": "ud_english_ewt/en_ewt",
    "Afrikaans": "ud_afrikaans_afribooms/af_afribooms",
    "Latin": "ud_latin_perseus/la_perseus",
}
TAGS = ("word", "upos", "xpos")


def read(bank, split, columns, label="tree"):
    return read_conllu(DATA / f"{BANKS[bank]}-ud-{split}.conllu.gz", columns, label)


def retagged(X):
    """Give each token the tags that a CRF predicts."""
    for column in TAGS[1:]:
        tagger = make_pipeline(TokenFeatures(), CRF()).fit(*read("EWT", "train", "word", column))
        found = tagger.predict([[token["word"] for token in own] for own in X])
        X = [
            [token | {column: tag} for token, tag in zip(*pair, strict=True)]
            for pair in zip(X, found, strict=True)
        ]
    return X


def measure(bank, columns, parameters):
    (X, y), (X_test, y_test) = (read(bank, split, columns) for split in ("train", "test"))
    parser = DependencyParser(**parameters, random_state=0)
    parser.fit(X[:3], y[:3]).predict(X[:3])
    minutes, start = seconds(parser.fit, X, y) / 60, time.perf_counter()
    found = parser.predict(X_test)
    speed = sum(map(len, X_test)) / (time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    name = ", ".join([bank, *(f"`{key}={value}`" for key, value in parameters.items())])
    row(name, *scores(y_test, found), f"{minutes:.1f} min", f"{peak:.1f} GB", f"{speed:,.0f}")
    if bank == "EWT" and parameters == {"order": 2}:
        row(
            f"{name}, tags from `CRF`", *scores(y_test, parser.predict(retagged(X_test))), *[""] * 3
        )


def scores(y, found):
    values = uas_score(y, found), las_score(y, found, subtypes=True)
    return (f"{100 * value:.2f}" for value in values)


if __name__ == "__main__":
    table("treebank", "UAS", "LAS", "fit", "peak memory", "words a second")
    for bank, columns in [("EWT", TAGS), ("Afrikaans", TAGS), ("Latin", (*TAGS, "lemma", "feats"))]:
        for order in (1, 2):
            in_new_process(measure, bank, columns, {"order": order})
    in_new_process(measure, "Afrikaans", TAGS, {"order": 2, "projective": True})
