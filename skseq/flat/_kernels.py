"""An SVM's kernel between any rows and a fixed set of them."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils.extmath import row_norms

from skseq._jit import Array, as_input, kernel, padded, padded_width
from skseq._jit.vector import exp, fma, lanes, load, maximum, splat, store
from skseq._state import StateReader
from skseq.flat._offsets import column_offsets, subtract_offsets

KERNELS = ("linear", "poly", "rbf", "precomputed")


class Kernel(NamedTuple):
    """Which kernel, and its parameters."""

    name: str
    gamma: float
    degree: int
    coef0: float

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
    """A kernel against some `base` rows. A precomputed one's rows are its columns' numbers."""

    def __init__(self, function: Kernel, base: Any) -> None:
        self._function, self.size = function, base.shape[0]
        self.width = padded_width(self.size, np.float64)
        if function.name == "precomputed":
            self._base = base
            return
        self._centre = column_offsets(base) if function.name == "rbf" else np.zeros(base.shape[1])
        base = subtract_offsets(base, self._centre)
        self._norms = padded(_squares(base)[None], np.float64, 0)
        # By columns, a sparse row meets only the rows that it shares a column with.
        self._base = _arrays(base.tocsc()) if issparse(base) else padded(base.T, np.float64, 0)

    def diagonal(self, rows: Any) -> Array:
        """Give the kernel of each base row with itself; `rows` matters only if precomputed."""
        if self._function.name == "precomputed":
            return rows[self._base, self._base]
        norms = self._norms[0, : self.size]
        return np.ones(self.size) if self._function.name == "rbf" else self._raised(norms.copy())

    def against(self, rows: Any) -> Array:
        """Give the kernel in shape (n_rows, width). The padding is finite, and means nothing."""
        if self._function.name == "precomputed":
            return padded(rows[:, self._base], np.float64, 0)
        rows = subtract_offsets(rows, self._centre)
        if isinstance(self._base, tuple):
            products = np.zeros((rows.shape[0], self.width))
            _add_products(
                *_arrays(rows if issparse(rows) else csr_array(rows)), *self._base, products
            )
        else:
            rows = rows.toarray() if issparse(rows) else rows
            products = rows @ self._base
        if self._function.name != "rbf":
            return self._raised(products)
        _gaussian(products, _squares(rows), self._norms, self._function.gamma)
        return products

    def _raised(self, products: Array) -> Array:
        name, gamma, degree, coef0 = self._function
        if name == "linear":
            return products
        factor, power = gamma * products + coef0, np.ones_like(products)
        for digit in f"{degree:b}":  # by squaring, which is far faster than numpy's power
            power *= power * factor if digit == "1" else power
        return power


def _squares(rows: Any) -> Array:
    return row_norms(rows, squared=True) if rows.shape[0] else np.zeros(0)


def _arrays(matrix: Any) -> tuple[Array, Array, Array]:
    indices = as_input(matrix.indptr, np.uint64), as_input(matrix.indices, np.uint32)
    return *indices, as_input(matrix.data, np.float64)


@kernel
def _add_products(
    ends: Array,
    columns: Array,
    values: Array,
    base_ends: Array,
    base_rows: Array,
    base_values: Array,
    products: Array,
) -> None:
    for t in range(np.uint64(len(products))):
        for k in range(ends[t], ends[t + np.uint64(1)]):
            column, value = np.uint64(columns[k]), values[k]
            for i in range(base_ends[column], base_ends[column + np.uint64(1)]):
                products[t, base_rows[i]] += value * base_values[i]


@kernel
def _gaussian(products: Array, norms: Array, base_norms: Array, gamma: float) -> None:
    for t in range(len(products)):
        for j in range(0, products.shape[1], lanes(products)):
            squares = fma(load(products, t, j), -2, load(base_norms, 0, j) + norms[t])
            store(products, t, j, exp(maximum(splat(products, 0), squares) * -gamma))
