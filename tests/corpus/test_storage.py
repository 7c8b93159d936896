import numpy as np
import pytest

from skseq import CRF, Corpus
from tests.zoo import DICTS, TAGS


@pytest.mark.parametrize("mmap", [True, False])
@pytest.mark.parametrize(
    "X", [DICTS, [], [[], [["a"], {}]], [np.ones((2, 3), np.float32)]], ids=len
)
def test_a_corpus_comes_back(tmp_path, X, mmap):
    (corpus := Corpus.from_dicts(X)).save(tmp_path / "corpus")
    loaded = Corpus.load(tmp_path / "corpus", mmap)
    Corpus.from_dicts([]).save(tmp_path / "corpus")  # which must not pull the mapped file away
    assert repr(list(loaded)) == repr(list(corpus))


def test_it_is_mapped_and_trains_the_same_model(tmp_path):
    Corpus.from_dicts(DICTS).save(tmp_path / "corpus")
    owner = (corpus := Corpus.load(tmp_path / "corpus", mmap=True)).ids
    while not isinstance(owner, np.memmap):
        owner = owner.base
    assert CRF().fit(corpus, TAGS).state_features_ == CRF().fit(DICTS, TAGS).state_features_


def test_by_default_the_file_may_be_overwritten_in_place(tmp_path):
    path, corpus = tmp_path / "corpus", Corpus.from_dicts(DICTS)
    corpus.save(path)
    loaded = Corpus.load(path)
    path.write_bytes(bytes(path.stat().st_size))
    assert repr(list(loaded)) == repr(list(corpus))


def test_damage_that_passes_the_checksum_is_an_error_or_leaves_a_corpus(tmp_path, monkeypatch):
    monkeypatch.setattr("skseq.corpus._storage._checksum", lambda *_: 0)
    Corpus.from_dicts(DICTS[1:3]).save(path := tmp_path / "corpus")
    data, model, n_refused = path.read_bytes(), CRF().fit(DICTS, TAGS), 0
    for at in range(len(data)):
        for damaged in (data[:at], *(data[:at] + own + data[at + 1 :] for own in (b"\xfa", b"9"))):
            path.write_bytes(damaged)
            try:
                corpus = Corpus.load(path, mmap=False)
                assert len(damaged) == len(data)
                assert np.isfinite(np.vstack(model.predict_proba(corpus))).all()
            except ValueError:
                n_refused += 1
    assert n_refused > len(data)
