"""Small seeded data sets, each in three parts: to fit, to continue training, and to query."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from skseq.datasets import load_sample
from skseq.spans import convert


class Data(NamedTuple):
    """Three (X, y) pairs. `more` and `test` hold tokens that `train` lacks; y may be None."""

    train: tuple
    more: tuple
    test: tuple

    def with_x(self, function):
        return Data(*((function(X), y) for X, y in self))

    def with_y(self, function):
        return Data(*((X, function(y)) for X, y in self))

    def with_tokens(self, function):
        return self.with_x(lambda X: [[function(token) for token in sequence] for sequence in X])

    def unlabelled(self):
        return self.with_y(lambda y: None)

    def without_new_tokens(self):
        """Continue on the training data in reverse, for a warm start that takes nothing new."""
        X, y = self.train
        return self._replace(more=(X[::-1], None if y is None else y[::-1]))

    def partly_labelled(self, candidates):
        """Hide every third training label, and replace a few more by sets."""

        def hide(y):
            y = [[None if t % 3 == 2 else label for t, label in enumerate(own)] for own in y]
            for labels in y[::4]:
                labels[0] = {labels[0], *candidates}
            return y

        return self._replace(
            train=(self.train[0], hide(self.train[1])), more=(self.more[0], hide(self.more[1]))
        )


def split(X, y, n_train, n_more):
    parts = slice(n_train), slice(n_train, n_train + n_more), slice(n_train + n_more, None)
    return Data(*((X[part], None if y is None else y[part]) for part in parts))


def token_dict(word):
    return {
        "word": word.lower(),
        "suffix": word[-1:],
        "title": word.istitle(),
        "length": len(word) / 4,
    }


def word_vector(word):
    return np.array([1.0, word.istitle(), len(word) / 5, np.sin(sum(map(ord, word)))])


def rename(y, old, new):
    return [[label.replace(old, new) for label in labels] for labels in y]


# Tagged text
_words, _tags = load_sample()
WORDS = split(_words[::8][:37], _tags[::8][:37], 24, 10)
COLUMNS = WORDS.with_tokens(lambda word: {"word": word, "pos": "N" if word.istitle() else "x"})
DICTS = WORDS.with_tokens(token_dict)
NEW_LABELS = DICTS._replace(more=(DICTS.more[0], rename(DICTS.more[1], "LOC", "GPE")))
PARTIAL = DICTS.partly_labelled({"O", "B-PER"})
NAMES = WORDS.with_tokens(lambda word: [f"w={word}", f"title={word.istitle()}", "bias"])
NESTED = WORDS.with_tokens(lambda word: {"w": {"雪": word, "n": -1.5}, "letters": list(word[:3])})
VECTORS = WORDS.with_x(lambda X: [np.array([word_vector(word) for word in own]) for own in X])
DICTS_WITH_VECTORS = WORDS.with_tokens(
    lambda word: token_dict(word) | {"v": word_vector(word), "u": [len(word) % 3, 0.5]}
)
LARGE_VALUES = WORDS.with_tokens(
    lambda word: token_dict(word) | {"year": 1990 + len(word), "v": 1e4 * word_vector(word) + 1e6}
)
INTEGER_LABELS = DICTS.with_y(
    lambda y: [[{"O": 10, "B": -1, "I": 2}[label[0]] for label in labels] for labels in y]
)
PREFIXES = DICTS.with_y(lambda y: [[label[0] for label in labels] for labels in y])
ONE_LABEL = DICTS.with_y(lambda y: [["O"] * len(labels) for labels in y])


def in_scheme(scheme):
    return DICTS.with_y(lambda y: convert(y, scheme))


# Series from three regimes
_random = np.random.RandomState(0)
_states = [np.repeat(_random.permutation(6) % 3, 4) for _ in range(14)]
_values = [2.0 * own[:, None] * [1, -1] + _random.normal(size=(24, 2)) for own in _states]
SERIES = split(_values, [own.tolist() for own in _states], 8, 4)
SCALARS = SERIES.with_x(lambda X: [own[:, 0] for own in X])
GAPS = SERIES.with_x(lambda X: [np.where(np.sin(40 * own) > 0.9, np.nan, own) for own in X])
COUNTS = SERIES.with_x(lambda X: [np.abs(own).round() for own in X])
SPARSE_COUNTS = COUNTS.with_x(lambda X: [csr_array(own) for own in X])
INTEGERS = SERIES.with_x(lambda X: [np.clip(own[:, 0], 0, 3).astype(int).tolist() for own in X])
LETTERS = INTEGERS.with_tokens("abcd".__getitem__)
LETTERS.more[0][0][3], LETTERS.test[0][0][5], LETTERS.test[0][1][2] = "e", "z", None
RECORDS = SERIES.with_tokens(
    lambda row: {"x": row[0], "size": str(round(row[1])), "up": bool(row[0] > 2), "v": np.cos(row)}
)


def by_sequence(data):
    """Label each whole sequence, by whether its first state is the lowest."""
    return data.with_y(lambda y: ["low" if states[0] == 0 else "high" for states in y])


# Rows
_classes = _random.permutation(np.arange(98) % 3)
_rows = np.abs(_random.normal(size=(98, 4)) + np.eye(3, 4)[_classes] * 2)
_targets = np.array(["red", "green", "青"])[_classes]
_frame = pd.DataFrame(
    {
        "x": _rows[:, 0],
        "z": _rows[:, 1],
        "colour": [f"c{round(value)}" for value in _rows[:, 2]],
        "big": _rows[:, 3] > 0.7,
    }
)
_frame.loc[[65, 95], "colour"] = ["new", "unseen"]
ROWS = split(_rows, _targets, 60, 30)
BINARY = ROWS.with_y(lambda y: (y == "red").astype(int))
SPARSE = ROWS.with_x(lambda X: csr_array(X.round()))
WHOLE_NUMBERS = ROWS.with_x(np.round)
SYMBOL_ROWS = ROWS.with_x(lambda X: np.array(list("abcdefg"))[X.round().astype(int)])
FRAME = split(_frame, _targets, 60, 30)
NUMERIC_FRAME = FRAME.with_x(lambda X: X[["x", "z"]])
CATEGORY_FRAME = FRAME.with_x(lambda X: X.astype({"colour": "category"}))
ROW_DICTS = FRAME.with_x(lambda X: X.to_dict("records"))
NUMERIC_DICTS = NUMERIC_FRAME.with_x(lambda X: X.to_dict("records"))
RICH_DICTS = ROW_DICTS.with_x(
    lambda X: [
        row | {"bag": list(f"{row['x']:.2f}"), "v": [row["z"], 1 / row["x"]], row["colour"]: True}
        for row in X
    ]
)
KERNEL_ROWS = ROWS.with_x(lambda X: X @ ROWS.train[0].T)
KERNEL_ROWS = KERNEL_ROWS._replace(more=(KERNEL_ROWS.train[0] / 2, KERNEL_ROWS.train[1]))
NUMBERED_ROWS = ROWS.with_x(lambda X: np.column_stack([np.arange(len(X)) % 4, X]))
NUMBERED_SPARSE = NUMBERED_ROWS.with_x(lambda X: csr_array(X.round()))
NUMBERED_FRAME = CATEGORY_FRAME.with_x(lambda X: X.assign(id=np.arange(len(X)) // 5))


def numeric_targets(data, n_targets=None):
    scales = 1.0 if n_targets is None else np.arange(1.0, n_targets + 1)
    return data.with_y(lambda y: np.multiply.outer([len(label) for label in y], scales))


# Discrete variables
_rain, _hose = _random.rand(2, 188) < [[0.4], [0.3]]
_wet = (_rain | _hose) ^ (_random.rand(188) < 0.1)
_weather = pd.DataFrame(
    {
        "rain": np.where(_rain, "yes", "no"),
        "hose": _hose,
        "wet": _wet.astype(int),
        "grass": _wet + _random.randint(2, size=188),
    }
)


def _with_gaps(table):
    rows, columns = np.indices(table.shape)
    return table.astype(object).mask((rows + columns) % 3 == 0, None)


_complete = split(_weather, None, 120, 60)
WEATHER_FRAME = _complete._replace(test=(_with_gaps(_complete.test[0]), None))
WEATHER_ARRAY = WEATHER_FRAME.with_x(
    lambda X: X.assign(rain=X["rain"].map({"no": 0, "yes": 1})).to_numpy(float)
)


def _as_dicts(table):
    rows = table.to_dict("records")
    return [{name: state for name, state in row.items() if state is not None} for row in rows]


WEATHER = WEATHER_FRAME.with_x(_as_dicts)
WEATHER_WITH_GAPS = _complete.with_x(_with_gaps).with_x(_as_dicts)


# Trees, queries and documents
def _tree(labels):
    """Attach a word to the one before it inside a name, and otherwise to the first word."""
    rest = [(t, "flat") if own[0] == "I" else (1, own[0]) for t, own in enumerate(labels)]
    return [(0, "root"), *rest[1:]]


TREES = Data(*((X[:10], [_tree(labels) for labels in y[:10]]) for X, y in COLUMNS))
TREES = TREES._replace(more=TREES.train)  # a warm start needs the same words in the same order
BARE_TREES = TREES.with_tokens(lambda token: token["word"])
MORPHOLOGY = TREES.with_tokens(lambda token: token | {"feats": f"N={len(token['word']) % 2}|A=b"})
TEXTS = [" ".join(words) for words in _words[:40]]
QUERIES = split(
    [" ".join(_words[i][1:5:2] + _words[i + 1][2:5]) for i in range(20)],
    [{i: 2, i + 1: 1} for i in range(20)],
    10,
    7,
)
DOCUMENTS = split(
    [TEXTS[i : i + 5] for i in range(0, 36, 3)], [[1, 0, i % 2, 0, 0] for i in range(12)], 6, 4
)
TRANSCRIPTS = DOCUMENTS.with_tokens(
    lambda text: {"text": text, "speaker": "ab"[len(text) % 2], "duration": len(text) / 20}
)
