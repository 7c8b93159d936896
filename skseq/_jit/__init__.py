"""How kernels are compiled, and the primitives that they are written in."""

from skseq._jit.arrays import Array, aligned_empty, as_input, offsets_of, padded, padded_width
from skseq._jit.compile import inline, kernel, kernel_with_gil

__all__ = [
    "Array",
    "aligned_empty",
    "as_input",
    "inline",
    "kernel",
    "kernel_with_gil",
    "offsets_of",
    "padded",
    "padded_width",
]
