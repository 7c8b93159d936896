"""Score each tagger with all defaults on the test splits."""

from copy import copy
from functools import partial

from common import DATA, row, seconds, table
from sklearn.pipeline import make_pipeline

from skseq import CRF, MEMM, StructuredPerceptron, TokenFeatures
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
    taggers = CRF(), CRF(solver="sgd", random_state=0), MEMM(), StructuredPerceptron()
    for tagger in taggers:
        make_pipeline(TokenFeatures(), tagger).fit([["a", "b"]] * 20, [["A", "B"]] * 20)
    table("task", "`CRF`", "`CRF`, SGD", "`MEMM`", "`StructuredPerceptron`", "`MEMM`, greedy")
    for name, (read, files, metric) in TASKS.items():
        (X, y), (X_test, y_test) = (read(DATA / file) for file in files)
        cells = []
        for tagger in taggers:
            taken = seconds((model := make_pipeline(TokenFeatures(), tagger)).fit, X, y)
            assert tagger.converged_
            cells.append(f"{100 * metric(y_test, model.predict(X_test)):.2f}, {taken:.0f} s")
        greedy = copy(taggers[2]).set_params(decoder="greedy").predict(model[0].transform(X_test))
        row(name, *cells, f"{100 * metric(y_test, greedy):.2f}")
