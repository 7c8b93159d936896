"""Compare the size and span F1 of models before and after `prune()`."""

from io import BytesIO

from common import DATA, row, table

from skseq import CRF, StructuredPerceptron, TokenFeatures, make_pipeline, save
from skseq.io import read_conll
from skseq.metrics import span_f1_score

SPANISH, WNUT = "conll2002/esp.train.gz", "wnut17/wnut17train.conll.gz"
SPANISH_DEV = "conll2002/esp.testa.gz"

# The tagger, its training file, how many sentences of that, and the files to score.
CASES = [
    (CRF(), SPANISH, None, ["conll2002/esp.testb.gz", SPANISH_DEV]),
    (CRF(), WNUT, None, ["wnut17/emerging.dev.conll.gz"]),
    (CRF(), SPANISH, 100, [SPANISH_DEV]),
    (CRF(c2=5), SPANISH, 1000, [SPANISH_DEV]),
    (CRF(c2=0.05), SPANISH, 1000, [SPANISH_DEV]),
    (CRF(c1=0.1, c2=0.1), SPANISH, 1000, [SPANISH_DEV]),
    (StructuredPerceptron(random_state=0), SPANISH, 1000, [SPANISH_DEV]),
]


def megabytes(model):
    file = BytesIO()
    save(model, file)
    return len(file.getvalue()) / 1e6


if __name__ == "__main__":
    table("tagger", "sentences", "scored on", "size", "pruned", "ratio", "F1", "pruned")
    for tagger, train, n, tests in CASES:
        X, y = read_conll(DATA / train)
        model = make_pipeline(TokenFeatures(), tagger).fit(X[:n], y[:n])
        models = model, model.prune()
        before, after = map(megabytes, models)
        sizes = f"{before:.2f} MB", f"{after:.2f} MB", f"{before / after:.1f}x"
        for test in tests:
            X_test, y_test = read_conll(DATA / test)
            scores = [f"{100 * span_f1_score(y_test, m.predict(X_test)):.2f}" for m in models]
            row(
                f"`{tagger}`",
                f"{len(X[:n]):,}",
                test.split("/")[1].removesuffix(".gz"),
                *sizes,
                *scores,
            )
