"""An SVM's kernel between any rows and a fixed set of them."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils.extmath import row_norms

from skseq._jit import Array, as_input, kernel, padded, padded_width
from skseq._jit.vector import exp, fma, lanes, load, maximum, splat, store
from skseq._state import StateReader
from skseq._typing import Matrix
from skseq.flat._offsets import subtract_offsets, typical_row

KERNELS = ("linear", "poly", "rbf", "precomputed")


class Kernel(NamedTuple):
    """Which kernel, and its parameters."""

    name: str
    gamma: float
    degree: int
    coef0: float

    @property
    def is_precomputed(self) -> bool:
        """Whether `X` holds the kernel's values already."""
        return self.name == "precomputed"

    @classmethod
    def from_state(cls, state: StateReader) -> "Kernel":
        """Read the fields from a model file."""
        return cls(
            name=state.option("name", KERNELS),
            gamma=state.number("gamma", 0, np.inf),
            degree=state.integer("degree", 0, 2**63 - 1),
            coef0=state.number("coef0"),
        )


class Gram:
    """A kernel against some fixed `base` rows. If it is precomputed, `base` holds their indices.

    Attributes
    ----------
    n_base : int
    width : int
        `n_base`, padded to whole SIMD vectors.
    """

    def __init__(self, kernel: Kernel, base: Matrix) -> None:
        self._kernel = kernel
        self.n_base = base.shape[0]
        self.width = padded_width(self.n_base, np.float64)
        if kernel.is_precomputed:
            self._base = base
            return
        # Distances do not change with a shift, and are more exact near the origin.
        self._offsets = typical_row(base) if kernel.name == "rbf" else np.zeros(base.shape[1])
        base = subtract_offsets(base, self._offsets)
        self._squared_norms = padded(_squared_norms(base)[None], np.float64, 0)
        self._is_sparse = issparse(base)
        if self._is_sparse:
            # By columns, a sparse row meets only the rows that it shares a column with.
            self._base = _sparse_arrays(base.tocsc())
        else:
            self._base = padded(base.T, np.float64, 0)

    def diagonal(self, rows: Matrix) -> Array:
        """Give the kernel of each base row with itself; `rows` matters only if precomputed."""
        if self._kernel.is_precomputed:
            return rows[self._base, self._base]
        if self._kernel.name == "rbf":
            return np.ones(self.n_base)
        return self._from_dot_products(self._squared_norms[0, : self.n_base].copy())

    def against(self, rows: Matrix) -> Array:
        """Give the kernel in shape (n_rows, width). The padding is finite, and means nothing."""
        if self._kernel.is_precomputed:
            return padded(rows[:, self._base], np.float64, 0)
        rows = subtract_offsets(rows, self._offsets)
        if self._is_sparse:
            products = np.zeros((rows.shape[0], self.width))
            sparse_rows = rows if issparse(rows) else csr_array(rows)
            _add_sparse_products(*_sparse_arrays(sparse_rows), *self._base, products)
        else:
            rows = rows.toarray() if issparse(rows) else rows
            products = rows @ self._base
        if self._kernel.name != "rbf":
            return self._from_dot_products(products)
        _rbf_in_place(products, _squared_norms(rows), self._squared_norms, self._kernel.gamma)
        return products

    def _from_dot_products(self, products: Array) -> Array:
        """Give the linear or the polynomial kernel."""
        if self._kernel.name == "linear":
            return products
        factor = self._kernel.gamma * products + self._kernel.coef0
        power = np.ones_like(products)
        for (
            bit
        ) in f"{self._kernel.degree:b}":  # by squaring, which is far faster than numpy's power
            if bit == "1":
                power *= power * factor
            else:
                power *= power
        return power


def _squared_norms(rows: Matrix) -> Array:
    return row_norms(rows, squared=True) if rows.shape[0] else np.zeros(0)


def _sparse_arrays(matrix: Matrix) -> tuple[Array, Array, Array]:
    return (
        as_input(matrix.indptr, np.uint64),
        as_input(matrix.indices, np.uint32),
        as_input(matrix.data, np.float64),
    )


@kernel
def _add_sparse_products(
    indptr: Array,
    columns: Array,
    values: Array,
    base_indptr: Array,
    base_rows: Array,
    base_values: Array,
    products: Array,
) -> None:
    """Add ``rows @ base.T`` to `products`, for rows in CSR form and a base in CSC form."""
    for t in range(np.uint64(len(products))):
        for k in range(indptr[t], indptr[t + np.uint64(1)]):
            column, value = np.uint64(columns[k]), values[k]
            for i in range(base_indptr[column], base_indptr[column + np.uint64(1)]):
                products[t, base_rows[i]] += value * base_values[i]


@kernel
def _rbf_in_place(products: Array, norms: Array, base_norms: Array, gamma: float) -> None:
    """Turn each x @ z into exp(-gamma * |x - z| ** 2), given the squared norms of x and z."""
    for t in range(len(products)):
        for j in range(0, products.shape[1], lanes(products)):
            distances = fma(load(products, t, j), -2, load(base_norms, 0, j) + norms[t])
            store(products, t, j, exp(maximum(splat(products, 0), distances) * -gamma))
