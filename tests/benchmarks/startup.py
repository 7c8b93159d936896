"""Time a process's first fit and predict, with an empty cache of kernels and then a full one."""

import os
import statistics
import subprocess
import sys
import tempfile

from common import row, table

PROGRAM = """
import time
start = time.perf_counter()
from sklearn.pipeline import make_pipeline
from skseq import CRF, TokenFeatures
imported = time.perf_counter()
X, y = [["the", "red", "fox"], ["a", "fox"]], [["O", "B-X", "I-X"], ["O", "B-X"]]
make_pipeline(TokenFeatures(), CRF()).fit(X, y).predict(X)
print(imported - start, time.perf_counter() - imported)
"""


def run(cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment)
    return [float(number) for number in output.split()]


if __name__ == "__main__":
    table("process", "imports", "fit and predict", "together")
    runs = {"first ever": [], "later": []}
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            for times in runs.values():
                times.append(run(cache))
    for name, times in runs.items():
        medians = [statistics.median(column) for column in zip(*times, strict=True)]
        row(name, *(f"{taken:.1f} s" for taken in (*medians, sum(medians))))
