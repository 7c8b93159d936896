"""`SpanExtractor` with all defaults, on test data. Name some tasks to run only those."""

import sys
from collections import Counter
from pathlib import Path

from common import DATA, row, table

from skseq import SpanExtractor
from skseq.io import read_annotations

sys.path.append(str(Path(__file__).resolve().parents[1]))
from corpora import columns_as_texts, cora_references


def f1(model, test, **parameters):
    return f"{100 * model.set_params(**parameters).score(*test):.2f}"


def with_and_without_agreement(name, train, test):
    model = SpanExtractor().fit(*train)
    row(name, "defaults", f1(model, test))
    row(name, "`agreement=0`", f1(model, test, agreement=0))


def ncbi():
    def read(split):
        texts, spans = read_annotations(DATA / f"ncbi_disease/NCBI{split}set_corpus.txt.gz")
        return texts, [[(start, end, "Disease") for start, end, _ in found] for found in spans]

    with_and_without_agreement("NCBI disease", read("train"), read("test"))


def litbank():
    # The files do not mark their books, whose excerpts average 85 sentences.
    splits = (columns_as_texts(DATA / f"litbank/{name}.data.gz", 85) for name in ("train", "test"))
    with_and_without_agreement("LitBank", *splits)


def wnut():
    names = ("wnut17train.conll", "emerging.dev.conll", "emerging.test.annotated")
    train, development, test = (columns_as_texts(DATA / f"wnut17/{name}.gz") for name in names)
    model = SpanExtractor().fit(*train)
    row("WNUT-17", "defaults", f1(model, test))
    thresholds = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
    best = max(thresholds, key=lambda t: model.set_params(threshold=t).score(*development))
    row("WNUT-17", f"`threshold={best}`, from development data", f1(model, test, threshold=best))


def cora():
    texts, spans = cora_references(DATA)
    model, test = SpanExtractor().fit(texts[:350], spans[:350]), (texts[350:], spans[350:])
    for name, unique in (("defaults", None), ("every field `unique`", model.labels_)):
        score = f1(model, test, unique=unique)
        counts = [Counter(span.label for span in found) for found in model.predict(test[0])]
        n_repeating = sum(max(count.values(), default=0) > 1 for count in counts)
        row("Cora", f"{name}: a field repeats in {n_repeating} of {len(counts)}", score)


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (ncbi, litbank, wnut, cora)}
    table("task", "setting", "span F1")
    for name in sys.argv[1:] or tasks:
        tasks[name]()
