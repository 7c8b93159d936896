"""Measure the chunk model's file, against CRFsuite's."""

import statistics
import tempfile
from pathlib import Path

from common import ours, row, seconds, table, workloads

import skseq
from skseq.crfsuite import read_model, write_model

if __name__ == "__main__":
    X, y = workloads.load("chunk")
    model = ours().fit(X, y)
    table("the chunk model", "size", "writing", "opening", "opening, and tagging a sentence")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        for name, write, read in [
            ("`skseq.save`", lambda: skseq.save(model, path), skseq.load),
            ("CRFsuite's format", lambda: write_model(path, model), read_model),
        ]:
            calls = write, lambda read=read: read(path), lambda read=read: read(path).predict(X[:1])
            times = [statistics.median(seconds(call) for _ in range(3)) for call in calls]
            row(name, f"{path.stat().st_size / 1e6:.1f} MB", *(f"{own:.2f} s" for own in times))
