import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skseq.learn import Workers, cut_blocks


@given(st.lists(st.sampled_from([0, 1, 30, 5000, 100_000])), st.sampled_from([1, 9, 5000]))
def test_blocks_cover_every_sequence_once(lengths, n_labels):
    blocks = cut_blocks(np.cumsum([0, *lengths]), n_labels)
    assert [s for block in blocks for s in range(*block)] == list(range(len(lengths)))


@pytest.mark.parametrize("n_jobs", [None, 3, -1])
def test_results_come_in_order_and_errors_come_through(n_jobs):
    with Workers(n_jobs) as workers:
        assert list(workers.map(abs, range(0, -50, -1))) == list(range(50))
        with pytest.raises(ZeroDivisionError):
            list(workers.map(lambda n: 1 / n, range(-20, 20)))
