"""The default Pipeline on public data. A ConvergenceWarning fails these tests."""

from sklearn.pipeline import make_pipeline

from skseq import CRF, TokenFeatures
from skseq.io import read_conll, read_conllu
from skseq.metrics import span_f1_score


def fitted(X, y):
    return make_pipeline(TokenFeatures(), CRF(n_jobs=2)).fit(X, y)


def test_chunks(data):
    columns = ("word", "pos", "label")
    model = fitted(*read_conll(data / "conll2000/train.txt.gz", columns))
    X, y = read_conll(data / "conll2000/test.txt.gz", columns)
    assert span_f1_score(y, model.predict(X)) >= 0.938


def test_spanish_entities(data):
    model = fitted(*read_conll(data / "conll2002/esp.train.gz"))
    X, y = read_conll(data / "conll2002/esp.testb.gz")
    assert model[-1].scheme_ == "bio"
    assert span_f1_score(y, model.predict(X)) >= 0.80


def test_english_parts_of_speech(data):
    model = fitted(*read_conllu(data / "ud_english_ewt/en_ewt-ud-train.conllu.gz"))
    assert model.score(*read_conllu(data / "ud_english_ewt/en_ewt-ud-test.conllu.gz")) >= 0.95
