"""Score a CRF with and without BERT's vectors. The one argument is a folder to cache those in."""

import sys

from common import DATA, row, table

from skseq import CRF, TokenFeatures, TokenUnion
from skseq.io import read_conll
from skseq.metrics import span_f1_score
from skseq.neural import EncoderFeatures

TASKS = {
    "WNUT-17": (
        "google-bert/bert-base-cased",
        [
            "wnut17/wnut17train.conll.gz",
            "wnut17/emerging.dev.conll.gz",
            "wnut17/emerging.test.annotated.gz",
        ],
    ),
    "CoNLL-2002 Spanish": (
        "google-bert/bert-base-multilingual-cased",
        [f"conll2002/esp.{split}.gz" for split in ("train", "testa", "testb")],
    ),
}


def scores(features, splits):
    """Give the test F1 with the defaults, and with what does best on development data."""
    train, dev, test = ((features.transform(X), y) for X, y in splits)
    misses = dict.fromkeys({label for own in train[1] for label in own} - {"O"}, 3)
    weighted = {"class_weight": misses, "decoder": "marginal"}
    grid = {"defaults": {}, "`c2=5`": {"c2": 5}}
    grid |= {f"`c2={c2}`, entities weigh 3": {"c2": c2, **weighted} for c2 in (0.5, 5)}
    models = {name: CRF(**own).fit(*train) for name, own in grid.items()}

    def f1(name, split):
        return 100 * span_f1_score(split[1], models[name].predict(split[0]))

    best = max(grid, key=lambda name: f1(name, dev))
    return f"{f1('defaults', test):.2f}", f"{f1(best, test):.2f}", best


if __name__ == "__main__":
    table("task and features", "span F1 of `CRF()`", "tuned", "with")
    for task, (model, files) in TASKS.items():
        splits = [read_conll(DATA / name) for name in files]
        parts = [("words", TokenFeatures()), ("bert", EncoderFeatures(model, cache=sys.argv[1]))]
        row(f"{task}, with `{model.partition('/')[2]}`", *scores(TokenUnion(parts), splits))
        row(f"{task}, `TokenFeatures` alone", *scores(TokenFeatures(), splits))
