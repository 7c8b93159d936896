"""Score the default Pipeline on the test splits."""

from functools import partial

from common import DATA, row, seconds, table
from sklearn.pipeline import make_pipeline

from skseq import CRF, TokenFeatures
from skseq.io import read_conll, read_conllu
from skseq.metrics import span_f1_score, token_accuracy_score

TASKS = {
    "CoNLL-2000 chunks, from words and POS: span F1": (
        partial(read_conll, columns=("word", "pos", "label")),
        ("conll2000/train.txt.gz", "conll2000/test.txt.gz"),
        span_f1_score,
    ),
    "CoNLL-2002 Spanish entities, from words: span F1": (
        read_conll,
        ("conll2002/esp.train.gz", "conll2002/esp.testb.gz"),
        span_f1_score,
    ),
    "UD English EWT, UPOS from words: accuracy": (
        read_conllu,
        ("ud_english_ewt/en_ewt-ud-train.conllu.gz", "ud_english_ewt/en_ewt-ud-test.conllu.gz"),
        token_accuracy_score,
    ),
}

if __name__ == "__main__":
    make_pipeline(TokenFeatures(), CRF()).fit([["a", "b"]], [["A", "B"]])
    table("task", "score", "fit", "converged")
    for name, (read, files, metric) in TASKS.items():
        (X, y), (X_test, y_test) = (read(DATA / file) for file in files)
        model = make_pipeline(TokenFeatures(), CRF())
        taken = seconds(model.fit, X, y)
        score, crf = metric(y_test, model.predict(X_test)), model[-1]
        row(name, f"{100 * score:.2f}", f"{crf.n_iter_} iterations, {taken:.0f} s", crf.converged_)
