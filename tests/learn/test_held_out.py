import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from skseq.learn import hold_out

STRATA = st.lists(st.integers(0, 3), min_size=2, max_size=200).map(np.array)


@given(STRATA, st.floats(0, 1), st.booleans(), st.integers(0, 9))
def test_the_parts_share_the_samples_and_neither_is_empty(strata, fraction, stratify, seed):
    samples, random = np.arange(len(strata)), np.random.RandomState(seed)
    training, held_out = hold_out(samples, fraction, random, strata if stratify else None)
    assert sorted([*training, *held_out]) == samples.tolist()
    assert len(held_out) == np.clip(round(fraction * len(samples)), 1, len(samples) - 1)


@given(STRATA, st.floats(0.05, 0.95), st.integers(0, 9))
def test_each_stratum_gives_its_share_but_never_all(strata, fraction, seed):
    samples, random = np.arange(len(strata)), np.random.RandomState(seed)
    training, held_out = hold_out(samples, fraction, random, strata, keep_every_stratum=True)
    assert set(strata[training]) == set(strata)
    shortfall = fraction * np.bincount(strata, minlength=4) - np.bincount(
        strata[held_out], minlength=4
    )
    assert ((shortfall >= -1) & (shortfall <= 2)).all()
