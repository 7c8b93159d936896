"""Time words to labels: our Pipeline, against a Python function for its features and the peer."""

import re
import unicodedata
from functools import partial

from common import DATA, ours, peer, race, row, table
from sklearn.pipeline import make_pipeline

from skseq import TokenFeatures
from skseq.io import read_conll

CLASSES = {"Lu": "X", "Ll": "x", "Lo": "a", "Nd": "d", "No": "d"}
TABLE = {code: CLASSES.get(unicodedata.category(chr(code)), chr(code)) for code in range(256)}
RUNS, LONG_RUNS = re.compile(r"(.)(?=\1)"), re.compile(r"(.)(?=\1{4})")


def caps_of(shape):
    if "X" not in shape:
        return "lower" if "x" in shape else "none"
    return "upper" if "x" not in shape else "title" if shape[0] == "X" else "mixed"


def with_margins(values):
    return ["<S>", "<S>", *values, "</S>", "</S>"]


def features(words):
    """The defaults of TokenFeatures for Latin-1 words, as a careful user would write them."""
    patterns = [word.translate(TABLE) for word in words]
    lower = with_margins([word.lower() for word in words])
    shape = with_margins([RUNS.sub("", pattern) for pattern in patterns])
    caps = with_margins(map(caps_of, shape[2:-2]))
    ending = with_margins([word[-2:] for word in lower[2:-2]])
    return [
        {
            "bias": True,
            "word[0]": word,
            "pattern[0]": LONG_RUNS.sub("", pattern),
            "prefix1[0]": lower[i][:1],
            "prefix2[0]": lower[i][:2],
            "prefix3[0]": lower[i][:3],
            "prefix4[0]": lower[i][:4],
            "suffix1[0]": lower[i][-1:],
            "suffix3[0]": lower[i][-3:],
            "suffix4[0]": lower[i][-4:],
            "suffix2[-1]": ending[i - 1],
            "suffix2[0]": ending[i],
            "suffix2[1]": ending[i + 1],
            "lower[-2]": lower[i - 2],
            "lower[-1]": lower[i - 1],
            "lower[0]": lower[i],
            "lower[1]": lower[i + 1],
            "lower[2]": lower[i + 2],
            "shape[-2]": shape[i - 2],
            "shape[-1]": shape[i - 1],
            "shape[0]": shape[i],
            "shape[1]": shape[i + 1],
            "shape[2]": shape[i + 2],
            "caps[-1]": caps[i - 1],
            "caps[0]": caps[i],
            "caps[1]": caps[i + 1],
            "lower[-1]|lower[0]": f"{lower[i - 1]}|{lower[i]}",
            "lower[0]|lower[1]": f"{lower[i]}|{lower[i + 1]}",
            "lower[-1]|lower[1]": f"{lower[i - 1]}|{lower[i + 1]}",
            "shape[-1]|shape[0]|shape[1]": f"{shape[i - 1]}|{shape[i]}|{shape[i + 1]}",
        }
        for i, (word, pattern) in enumerate(zip(words, patterns, strict=True), 2)
    ]


def peer_predict(model, X):
    return [model.predict_single(features(words)) for words in X]


if __name__ == "__main__":
    table("data", "function and peer", "Pipeline", "ratio")
    for name, train, test in (
        ("Spanish entities", "conll2002/esp.train.gz", "conll2002/esp.testb.gz"),
        ("chunks, from words", "conll2000/train.txt.gz", "conll2000/test.txt.gz"),
    ):
        (X, y), (X_test, _) = read_conll(DATA / train), read_conll(DATA / test)
        assert list(TokenFeatures().transform(X_test)) == list(map(features, X_test))
        model = make_pipeline(TokenFeatures(), ours()).fit(X, y)
        model.predict(X_test[:2])
        rival = peer(max_iterations=3).fit(map(features, X), y)
        theirs, mine = race(partial(peer_predict, rival, X_test), partial(model.predict, X_test), 9)
        row(name, f"{theirs * 1e3:.0f} ms", f"{mine * 1e3:.0f} ms", f"{theirs / mine:.1f}x")
