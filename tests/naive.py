"""References that are too simple to be wrong. They share no code with the library."""

import itertools
import math
from collections import Counter
from fractions import Fraction

import numpy as np
from scipy.special import logsumexp

TOY_X = [[{"w": "red"}, {"w": "fox"}], [{"w": "fox"}]]
TOY_Y = [["J", "N"], ["N"]]


def path_score(scores, transitions, start, stop, path):
    """Exact, as a Fraction; None for an impossible path."""
    terms = [start[path[0]], stop[path[-1]]]
    terms += [scores[t][label] for t, label in enumerate(path)]
    terms += [transitions[i][j] for i, j in itertools.pairwise(path)]
    return None if -math.inf in terms else sum(Fraction(float(term)) for term in terms)


def enumerate_chain(scores, transitions, start, stop):
    """Give log Z, the token marginals, the pair marginals and the best score."""
    n_tokens, n_labels = np.shape(scores)
    marginals = np.zeros((n_tokens, n_labels))
    pairs = np.zeros((n_tokens - 1, n_labels, n_labels))
    paths = itertools.product(range(n_labels), repeat=n_tokens)
    scored = {path: path_score(scores, transitions, start, stop, path) for path in paths}
    scored = {path: score for path, score in scored.items() if score is not None}
    if not scored:
        return -math.inf, marginals, pairs, None
    best = max(scored.values())
    masses = {path: math.exp(max(score - best, -1000)) for path, score in scored.items()}
    total = sum(masses.values())
    for path, mass in masses.items():
        marginals[range(n_tokens), path] += mass / total
        pairs[range(n_tokens - 1), path[:-1], path[1:]] += mass / total
    return float(best) + math.log(total), marginals, pairs, best


def log_partition(scores, transitions, start, stop):
    """The textbook recursion, for chains too large to enumerate."""
    alpha = start + scores[0]
    for row in scores[1:]:
        alpha = logsumexp(alpha[:, None] + transitions, axis=0) + row
    return logsumexp(alpha + stop)


def features(token, prefix=""):
    """A token's value for each feature name."""
    if not isinstance(token, dict):
        return Counter(token)
    values = Counter()
    for key, value in token.items():
        if isinstance(value, str):
            values[f"{prefix}{key}:{value}"] += 1
        elif isinstance(value, dict):
            values.update(features(value, f"{prefix}{key}:"))
        elif isinstance(value, np.ndarray):
            values.update({f"{prefix}{key}[{i}]": float(x) for i, x in enumerate(value)})
        elif isinstance(value, list | set | tuple):
            values.update(f"{prefix}{key}:{member}" for member in value)
        elif value is not None:
            values[prefix + key] += float(value)
    return values


def crf_tables(crf, sequence):
    """The arguments of `enumerate_chain`, from a CRF's weights as read by name."""
    weights = crf.state_features_
    scores = [
        [
            sum(x * weights.get((name, c), 0) for name, x in features(token).items())
            for c in crf.classes_
        ]
        for token in sequence
    ]
    return scores, crf.transitions_, crf.start_, crf.stop_


def crf_objective(crf, X, y, sample_weight=None):
    index = {label: i for i, label in enumerate(crf.classes_)}
    loss = 0
    for sequence, labels, weight in zip(X, y, sample_weight or [1] * len(X), strict=True):
        if sequence:
            tables = crf_tables(crf, sequence)
            gold = path_score(*tables, [index[label] for label in labels])
            loss += weight * (log_partition(*map(np.array, tables)) - float(gold))
    w = np.hstack([list(crf.state_features_.values()), *crf.transitions_, crf.start_, crf.stop_])
    w = w[np.isfinite(w)]
    return loss + crf.c1 * np.abs(w).sum() + crf.c2 * (w**2).sum()


def spans(labels):
    """Read spans one label at a time, by conlleval's rules."""
    found, is_open = [], False
    for t, label in enumerate(labels):
        prefix, _, kind = label.partition("-")
        if is_open and prefix in "IMEL" and kind == found[-1][2]:
            found[-1][1] = t + 1
        elif prefix != "O":
            found.append([t, t + 1, kind])
        is_open = prefix in "BIM"
    return [tuple(span) for span in found]


def tagged(lengths, labels=("A", "B", "C"), seed=0):
    """Sequences whose word mostly gives the label away."""
    random = np.random.default_rng(seed)
    y = [[labels[i] for i in random.integers(len(labels), size=n)] for n in lengths]
    X = [
        [
            {
                "word": f"{label}{random.integers(3)}" if random.random() < 0.9 else "?",
                "first": t == 0,
                "noise": float(random.normal()),
            }
            for t, label in enumerate(row)
        ]
        for row in y
    ]
    return X, y


# What scikit-learn can check of an estimator whose input is not a matrix.
CHECKS_WITHOUT_DATA = [
    "check_estimator_cloneable",
    "check_estimator_tags_renamed",
    "check_valid_tag_types",
    "check_estimator_repr",
    "check_no_attributes_set_in_init",
    "check_do_not_raise_errors_in_init_or_set_params",
    "check_mixin_order",
    "check_parameters_default_constructible",
    "check_get_params_invariance",
    "check_set_params",
    "check_estimators_unfitted",
]


def is_tree(heads):
    """Whether every word reaches the root, which has one child."""
    above = list(heads)
    for _ in heads:
        above = [heads[word - 1] if word else 0 for word in above]
    return not any(above) and list(heads).count(0) == 1


def is_projective(heads):
    spans = [sorted(arc) for arc in enumerate(heads, 1)]
    return not any(a < c < b < d for a, b in spans for c, d in spans)
