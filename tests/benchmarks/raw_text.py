"""What it costs to start from raw text: `SpanExtractor` against its own tagger given tokens."""

import sys
from pathlib import Path

from common import DATA, race, row, table

from skseq import SpanExtractor
from skseq.extraction._tokenizer import tokenize

sys.path.append(str(Path(__file__).resolve().parents[1]))
from corpora import columns_as_texts

if __name__ == "__main__":
    train, (texts, _) = (
        columns_as_texts(DATA / f"conll2002/esp.{name}.gz", encoding="latin-1")
        for name in ("train", "testb")
    )
    model = SpanExtractor().fit(*train)
    (pipeline,) = model.taggers_
    X = [tokenize(text).words for text in texts]
    rivals = {
        "`predict_spans`": lambda: pipeline[-1].predict_spans(pipeline[:-1].transform(X)),
        "`predict`": lambda: pipeline.predict(X),
    }
    model.predict(texts)
    table("given tokens", "from text", "from tokens", "ratio")
    for name, rival in rivals.items():
        rival()
        ours, theirs = race(lambda: model.predict(texts), rival)
        row(name, f"{ours:.3f} s", f"{theirs:.3f} s", f"{ours / theirs:.2f}")
