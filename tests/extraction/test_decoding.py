from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import Bounds, LinearConstraint, linear_sum_assignment, milp

from skseq.extraction._agreement import agree
from skseq.extraction._selection import select_spans, span_gains

SPANS = st.builds(
    lambda start, length, label: (start, start + length, label),
    st.integers(0, 7),
    st.integers(1, 4),
    st.sampled_from("abc"),
)


def is_allowed(spans, max_depth, multilabel, unique):
    tokens = [set(range(start, end)) for start, end, _ in spans]
    for a, b in combinations(tokens, 2):
        if (a & b and not (a <= b or b <= a)) or (a == b and not multilabel):
            return False
    labels = [label for _, _, label in spans]
    is_shallow = all(sum(t in covered for covered in tokens) <= max_depth for t in range(12))
    return is_shallow and all(labels.count(label) <= 1 for label in unique)


@settings(max_examples=200)
@given(
    st.dictionaries(SPANS, st.integers(-2, 20).map(lambda n: n / 20), min_size=3, max_size=9),
    st.integers(1, 3),
    st.booleans(),
    st.sets(st.sampled_from("abc")),
)
def test_selection_agrees_with_enumeration(gains, max_depth, multilabel, unique):
    rules = max_depth, multilabel, unique
    subsets = (spans for n in range(len(gains) + 1) for spans in combinations(gains, n))
    best = max(sum(map(gains.get, spans)) for spans in subsets if is_allowed(spans, *rules))
    selected = select_spans(gains, *rules)
    assert is_allowed(selected, *rules)
    assert sum(map(gains.get, selected)) == pytest.approx(best)


@pytest.mark.parametrize(("n_places", "n_labels"), [(1000, 30), (6, 12), (12, 12)])
def test_many_unique_labels_agree_with_the_hungarian_method(n_places, n_labels):
    random = np.random.default_rng(0)
    table = random.random((n_places, n_labels)) * (random.random((n_places, n_labels)) < 0.3)
    gains = {(t, t + 1, str(k)): gain for (t, k), gain in np.ndenumerate(table)}
    selected = select_spans(gains, unique=set(map(str, range(n_labels))))
    best = table[linear_sum_assignment(table, maximize=True)].sum()
    assert sum(map(gains.get, selected)) == pytest.approx(best)


@pytest.mark.parametrize("seed", range(30))
def test_unique_labels_in_many_groups_agree_with_an_integer_program(seed):
    random = np.random.default_rng(seed)
    n_tokens, unique = 6 * (1 + seed % 10), "abcd"
    gains = {}
    for low in range(0, n_tokens, 6):
        for start in random.integers(low, low + 6, 8).tolist():
            end = int(random.integers(start, low + 6)) + 1
            gains[start, end, str(random.choice([*unique, "x"]))] = random.random()
    covers = [[start <= t < end for start, end, _ in gains] for t in range(n_tokens)]
    has_label = [[span[2] == label for span in gains] for label in unique]
    at_most_one = LinearConstraint(np.array(covers + has_label, float), ub=1)
    best = milp(
        -np.array([*gains.values()]),
        constraints=at_most_one,
        integrality=1,
        bounds=Bounds(0, 1),
        options={"mip_rel_gap": 0},
    )
    assert sum(map(gains.get, select_spans(gains, unique=unique))) == pytest.approx(-best.fun)


def test_the_best_path_counts_only_without_a_threshold():
    sure, unsure, other = (0, 1, "a"), (1, 2, "a"), (2, 3, "a")
    probabilities = {sure: 0.5, unsure: 0.1, other: 0.2}
    assert select_spans(span_gains(probabilities, None, {unsure: 0.1}, False)) == [sure, unsure]
    assert select_spans(span_gains(probabilities, 0.5, {unsure: 0.1}, False)) == [sure]


def test_mentions_move_towards_the_likeliest_where_there_is_room():
    words = ["York", "and", "York", "and", "New", "York", "and", "York"]
    before = {(0, 1, "L"): 0.9, (2, 3, "L"): 0.3, (4, 6, "L"): 1.0}
    assert agree(words, before, 0.5) == pytest.approx(
        before | {(2, 3, "L"): 0.6, (7, 8, "L"): 0.45}
    )
    assert agree(words, before, 0) == before


@pytest.mark.parametrize(("short", "expected"), [("WHO", 0.4), ("WXO", None), ("who", None)])
def test_an_abbreviation_is_a_mention_of_its_phrase(short, expected):
    words = ["World", "Health", "Office", "(", short, ")", "and", short]
    agreed = agree(words, {(0, 3, "ORG"): 0.8}, 0.5)
    assert agreed.get((4, 5, "ORG")) == agreed.get((7, 8, "ORG")) == expected
