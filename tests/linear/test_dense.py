import numpy as np
import pytest
from numpy.testing import assert_allclose

from skseq._jit import as_input
from skseq.corpus import Vectors
from skseq.linear._dense import DenseBlock


@pytest.mark.parametrize("length", [1, 7, 8, 16, 17, 33, 100])
@pytest.mark.parametrize("n_columns", [1, 3, 4, 11])
@pytest.mark.parametrize("given", [np.float32, np.float64])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dense_products(length, n_columns, given, dtype):
    random = np.random.default_rng(0)
    owners, scales = np.flatnonzero(random.random(100) < 0.8), 0.5 ** (np.arange(length) % 3)
    vectors = as_input(random.normal(size=(len(owners), length)), given)
    full = np.zeros((100, length))
    full[owners] = vectors * scales
    block = DenseBlock(Vectors(owners, vectors), 10, 90, scales, np.dtype(dtype))
    matrix, rows = random.normal(size=(length, n_columns)), random.normal(size=(80, 16))
    scores, tolerance = rows.astype(dtype), 1e-4 if dtype == np.float32 else 1e-12
    for power in (1, 2):
        expected = (full[10:90] ** power).T @ rows[:, :n_columns]
        assert_allclose(
            block.transpose_dot(scores, n_columns, power == 2), expected, atol=tolerance
        )
    block.add_dot(matrix, scores)
    rows[:, :n_columns] += full[10:90] @ matrix
    assert_allclose(scores, rows, atol=tolerance)
