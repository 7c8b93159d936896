import pickle

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from skseq.corpus import Names, Vocabulary, to_text

similar = st.lists(st.sampled_from([b"\0", b"a", b"b", b"aaaaaaa"]), max_size=5).map(b"".join)


@given(st.lists(st.lists(similar, max_size=80), max_size=4), st.lists(similar))
def test_a_vocabulary_numbers_names_as_a_dict_does(batches, queries):
    vocabulary, expected = Vocabulary(), {}
    for batch in batches:
        numbers = [expected.setdefault(name, len(expected)) for name in batch]
        assert vocabulary.add(Names.pack(batch)).tolist() == numbers
    for copy in (vocabulary, pickle.loads(pickle.dumps(vocabulary))):
        assert copy.find(Names.pack(queries)).tolist() == [expected.get(q, -1) for q in queries]
        assert list(copy.names) == list(expected)


def test_names_with_equal_hashes_stay_apart():
    # Among so many, about 30 pairs share their 32 bits of hash.
    names = Names.from_strings([f"name {i}" for i in range(500_000)])
    assert np.array_equal(Vocabulary().add(names), np.arange(len(names)))


@given(st.lists(st.text(st.characters(codec=None) | st.just("\ud800"))))
def test_strings_come_back_unchanged(strings):
    assert list(map(to_text, Names.from_strings(strings))) == strings


def test_join_skips_missing_pieces():
    names = Names.pack([b"a", b"", b"cd"])
    assert list(names.join([[2, 0, 2], [-1, 1, 0]])) == [b"cdacd", b"a"]
    assert list(names.prefixed(b"x")) == [b"xa", b"x", b"xcd"]


@given(st.lists(st.text("ab\0é形", max_size=9)))
def test_names_sort_as_strings_do(strings):
    order = Names.from_strings(strings).argsort()
    assert [strings[i] for i in order] == sorted(strings)
    assert sorted(order) == list(range(len(strings)))
