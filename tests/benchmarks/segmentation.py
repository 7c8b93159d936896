"""Score word segmentation on People's Daily, with all defaults."""

import gzip
from itertools import accumulate, pairwise

from common import DATA, row, table

from skseq import SpanExtractor

N_TRAINING_LINES = 17_535


def read():
    """Give each paragraph without its spaces, and its words as spans."""
    with gzip.open(DATA / "peoples_daily/199801.txt.gz", "rt", encoding="utf-8") as file:
        lines = [[item.rpartition("/")[0] for item in line.split()] for line in file]
    cuts = (accumulate(map(len, words), initial=0) for words in lines)
    spans = [[(start, end, "word") for start, end in pairwise(ends)] for ends in cuts]
    return list(map("".join, lines)), spans


if __name__ == "__main__":
    texts, spans = read()
    model = SpanExtractor(tokenizer="characters")
    model.fit(texts[:N_TRAINING_LINES], spans[:N_TRAINING_LINES])
    f1 = model.score(texts[N_TRAINING_LINES:], spans[N_TRAINING_LINES:])
    table("task", "word F1")
    row("People's Daily", f"{100 * f1:.2f}")
