import os

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from skseq._jit import aligned_empty, as_input, padded_width
from skseq._jit.memory import load_word
from skseq._jit.products import add_outer_products, multiply_row
from skseq._jit.vector import exp, load, store

DTYPES = [np.float32, np.float64]


@numba.njit
def exp_rows(x, out):
    for i in range(len(x)):
        store(out, i, 0, exp(load(x, i, 0)))


@numba.njit
def products(left, right, rows, outer):
    for t in range(len(left)):
        multiply_row(left, t, right, rows, t)
    add_outer_products(outer, left, rows, len(left), np.empty((4, rows.shape[1]), rows.dtype))


@pytest.mark.parametrize(("dtype", "lowest"), [(np.float32, -85), (np.float64, -700)])
def test_exp_is_accurate_and_then_zero(dtype, lowest):
    x = np.linspace(lowest, 0, 16_000, dtype=dtype).reshape(-1, padded_width(1, dtype))
    x[0, :3] = -np.inf, -1e30, lowest - 20
    out = np.empty_like(x)
    exp_rows(x, out)
    assert out[0, :3].tolist() == [0, 0, 0]
    assert out[-1, -1] == 1
    assert_allclose(out[1:], np.exp(x[1:].astype(float)), rtol=3 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [1, 2, 7, 16, 17, 47, 70])
def test_products_match_numpy(n, dtype):
    random = np.random.default_rng(n)
    left = random.random((300, n), dtype)
    right = random.random((n, padded_width(n, dtype)), dtype)
    rows, outer = np.empty((300, right.shape[1]), dtype), np.zeros((n, n))
    products(left, right, rows, outer)
    assert_allclose(rows, left @ right, rtol=1e-5)
    assert_allclose(outer, left.T @ rows[:, :n], rtol=1e-5)


def test_aligned_matrices_start_on_a_cache_line():
    assert {aligned_empty(n, 16, np.float32).ctypes.data % 64 for n in range(1, 50)} == {0}


def test_as_input_leaves_the_callers_array_writeable():
    array = np.zeros(3)
    assert not as_input(array, np.float64).flags.writeable
    assert array.flags.writeable


@pytest.mark.skipif(not os.environ.get("NUMBA_BOUNDSCHECK"), reason="needs NUMBA_BOUNDSCHECK=1")
def test_bounds_checks_cover_the_primitives():
    with pytest.raises(IndexError):
        exp_rows(np.zeros((2, 8)), np.zeros((1, 8)))
    with pytest.raises(IndexError):
        exp_rows(np.zeros((1, 7)), np.zeros((1, 8)))
    with pytest.raises(IndexError):
        numba.njit(lambda data: load_word(data, 3))(np.zeros(10, np.uint8))
