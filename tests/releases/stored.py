"""Data for the models in tests/io/stored/format-1, and a program that records their answers.

The answers in format-1.json are those of 0.1.0. To write them again, after adding a question, run
``python -m tests.releases.stored`` with the ``skseq`` folder of that release in place of this one.
"""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import skseq
from tests.releases.answers import all_answers
from tests.releases.data import Data

FOLDER = Path(__file__).parents[1] / "io" / "stored" / "format-1"
ANSWERS = FOLDER.with_suffix(".json")


def queried_and_continued(more, test):
    """The stored models are fitted already, so their data has no training part."""
    return Data(more, more, test)


def as_dicts(words):
    return [
        {"w": word, "n": len(word) / 2, "cap": word.istitle(), "v": [t, len(word)]}
        for t, word in enumerate(words)
    ]


# The models know "Ada met Bo Ek", "Bo sang" and "in Oslo". "Cy" and "left" are new to them.
WORDS = queried_and_continued(
    more=([["Cy", "Ek", "sang"], ["in", "Oslo"]], [["B-P", "I-P", "O"], ["O", "B-L"]]),
    test=([["Bo", "left", "Oslo"]], [["B-P", "O", "B-L"]]),
)
DICTS = WORDS.with_x(lambda X: [as_dicts(words) for words in X])
TREES = queried_and_continued(
    more=(
        [["Ada", "met", "Bo", "Ek"], ["Bo", "sang"], ["in", "Oslo"]],
        [[(2, "s"), (0, "r"), (2, "o"), (3, "f")], [(2, "s"), (0, "r")], [(2, "c"), (0, "r")]],
    ),
    test=([["Bo", "left", "Oslo"]], [[(2, "s"), (0, "r"), (2, "o")]]),
)

_rows = np.cos(np.arange(45).reshape(15, 3) ** 2) + np.arange(15)[:, None] % 3 + 1
_kinds = np.array(["形", "b", "c"] * 5)
ROWS = queried_and_continued((_rows[:12], _kinds[:12]), (_rows[12:], _kinds[12:]))
SPARSE = ROWS.with_x(csr_array)
SERIES = queried_and_continued((list(_rows[:12].reshape(2, 6, 3)), None), ([_rows[12:]], None))


def as_table(rows):
    kinds = _kinds[np.arange(len(rows)) // 2]
    columns = {"id": np.arange(len(rows)) // 6, "x": rows[:, 0], "kind": kinds}
    return pd.DataFrame(columns | {"odd": rows[:, 1] > 2})


TABLE = ROWS.with_x(as_table)
RECORDS = TABLE.with_x(lambda X: X[["kind", "odd", "id"]].to_dict("records"))
NETWORK_ROWS = queried_and_continued((RECORDS.more[0], None), ([{"kind": "b"}, {"id": 1}], None))
WORD_LISTS = queried_and_continued(
    more=([{"w": ["Cy", "sang"], "k": "Cy"}, {"w": ["in"], "k": "in"}], ["b", "c"]),
    test=([{"w": ["Bo", "left"], "k": "Bo"}], ["b"]),
)
QUERIES = queried_and_continued(
    (["painted house", "green tea"], [[2], [("c", 3)]]), (["the white tea cup"], [["a"]])
)

DATA = {
    "bayesian_network": NETWORK_ROWS,
    "crf_order_2": DICTS,
    "crf_sgd": DICTS,
    "crfsuite": WORDS.with_tokens(lambda word: {"w": word}),
    "gaussian_mixture": ROWS.unlabelled(),
    "hashed": WORDS,
    "hmm_classifier": SERIES.with_y(lambda y: [0])._replace(more=(SERIES.more[0], [0, 1])),
    "hmm_gaussian": SERIES,
    "hmm_mixture": SERIES,
    "hmm_of_words": WORDS.unlabelled(),
    "hmm_on_transitions": WORDS.unlabelled(),
    "hmm_poisson": SERIES.with_x(lambda X: [series.round() for series in X]),
    "hmm_tagger": WORDS,
    "hmm_tagger_of_dicts": DICTS,
    "k_means": ROWS.unlabelled(),
    "linear_regression": ROWS.with_y(lambda y: np.arange(len(y)) / 2),
    "markov_network": NETWORK_ROWS,
    "maxent": RECORDS,
    "memm": DICTS,
    "memm_of_maxent": DICTS,
    "memm_order_0": DICTS,
    "naive_bayes": TABLE,
    "naive_bayes_of_counts": ROWS.with_x(lambda X: csr_array(X.round())),
    "naive_bayes_of_lists": WORD_LISTS,
    "naive_bayes_of_presence": ROWS.with_x(lambda X: X > 2),
    "naive_bayes_of_symbols": ROWS.with_x(lambda X: np.resize(["b", "new", "形"], (len(X), 1))),
    "network_classifier": TABLE,
    "neural": WORDS,
    "neural_of_dicts": DICTS,
    "parser": TREES,
    "perceptron": TABLE,
    "pipeline": WORDS,
    "ranker": QUERIES,
    "row_classifier": TABLE,
    "structured_perceptron": DICTS,
    "summarizer": WORDS.with_y(lambda y: [[int(tag != "O") for tag in tags] for tags in y]),
    "svm": SPARSE,
}


def stored_answers(name):
    """Leave out fits from scratch, whose number of iterations may depend on the processor."""
    found = all_answers(partial(skseq.load, FOLDER / f"{name}.skseq"), DATA[name])
    return {key: answer for key, answer in found.items() if not key.startswith("refit > ")}


def rounded(answers):
    """Keep eight digits, which halves the file."""
    return json.loads(json.dumps(answers), parse_float=lambda text: float(f"{float(text):.8g}"))


if __name__ == "__main__":
    compact = partial(json.dumps, separators=(",", ":"), ensure_ascii=False)
    lines = [f'"{name}":{compact(rounded(stored_answers(name)))}' for name in DATA]
    ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
