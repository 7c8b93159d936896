from skseq.datasets import load_sample
from skseq.spans import convert


def test_the_sample_is_well_formed():
    X, y = load_sample()
    assert len({tuple(words) for words in X}) == len(y) > 300
    assert list(map(len, X)) == list(map(len, y))
    assert convert(y, "bio") == y
    assert {label[2:] for labels in y for label in labels} == {"", "PER", "ORG", "LOC"}
    assert not set("[]") & set("".join(word for words in X for word in words))
