import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skseq import metrics
from skseq.io import read_conll
from skseq.metrics import span_f1_score, span_precision_score, span_recall_score, span_report
from tests import naive

label = st.sampled_from(["O", "B-X", "I-X", "E-X", "S-Y", "I-Y"])
weighted_pairs = st.tuples(st.lists(st.tuples(label, label), min_size=1), st.integers(1, 3))


@pytest.mark.parametrize(
    ("true", "predicted", "lenient", "strict"),
    [
        ("O B-X I-X", "O I-X I-X", 1, 0),
        ("S-X B-Y E-Y", "S-X B-Y I-Y", 1, 2 / 3),
        ("I-X O I-X", "I-X O B-X", 1, 2 / 3),
        ("B I O B", "B O O B", 0.5, 0.5),
        ("B-X I-X", "B-Y I-Y", 0, 0),
        ("O O", "O O", 0, 0),
        ("O O", "S-X O", 0, 0),
    ],
)
def test_lenient_and_strict(true, predicted, lenient, strict):
    y = [true.split()], [predicted.split()]
    assert span_f1_score(*y) == pytest.approx(lenient)
    assert span_f1_score(*y, strict=True) == pytest.approx(strict)


@given(st.lists(weighted_pairs, min_size=1))
def test_scores_count_matching_spans(rows):
    true, predicted = ([[pair[k] for pair in pairs] for pairs, _ in rows] for k in (0, 1))
    weights = [weight for _, weight in rows]
    gold, found = (
        {
            (s, copy, span)
            for s, row in enumerate(y)
            for span in naive.spans(row)
            for copy in range(weights[s])
        }
        for y in (true, predicted)
    )
    right = len(gold & found)
    for metric, expected in (
        (span_precision_score, right / max(len(found), 1)),
        (span_recall_score, right / max(len(gold), 1)),
        (span_f1_score, 2 * right / max(len(gold) + len(found), 1)),
    ):
        assert metric(true, predicted, sample_weight=weights) == pytest.approx(expected)


def test_the_report():
    y = [["B-X", "B-X", "B-X", "B-Y"]], [["B-X", "B-X", "B-Z", "O"]]
    assert span_report(*y, digits=2).splitlines() == [
        "              precision     recall   f1-score    support",
        "           X       1.00       0.67       0.80          3",
        "           Y       0.00       0.00       0.00          1",
        "           Z       0.00       0.00       0.00          0",
        "",
        "   micro avg       0.67       0.50       0.57          4",
        "   macro avg       0.33       0.22       0.27          4",
        "weighted avg       0.75       0.50       0.60          4",
    ]
    assert (
        span_f1_score(*y, average="macro")
        == span_report(*y, output_dict=True)["macro avg"]["f1-score"]
    )


def test_it_reproduces_conlleval(data):
    folder = data / "formats" / "conlleval"
    X, predicted = read_conll(folder / "output.txt", columns=(None, None, "gold", "label"))
    true = [[token["gold"] for token in sequence] for sequence in X]
    report, text = (
        span_report(true, predicted, output_dict=True),
        (folder / "result.txt").read_text(),
    )
    rows = re.findall(r"(\w+): .*?precision: +([\d.]+)%; recall: +([\d.]+)%; FB1: +([\d.]+)", text)
    assert {name for name, *_ in rows} == {"accuracy", *list(report)[:-3]}
    for name, *expected in rows:
        scores = list(report["micro avg" if name == "accuracy" else name].values())
        assert [f"{100 * score:.2f}" for score in scores[:3]] == expected
    assert f"with {report['micro avg']['support']:.0f} phrases" in text
    assert f"accuracy:  {metrics.token_accuracy_score(true, predicted):.2%}" in text


@pytest.mark.parametrize("labels", [["NOUN", "VERB"], [0, 1]])
def test_token_labels_are_pointed_to_the_token_metrics(labels):
    with pytest.raises(ValueError, match="token_accuracy_score"):
        span_f1_score([labels], [labels])


def test_strict_scores_refuse_a_different_scheme():
    with pytest.raises(ValueError, match="y_pred, sequence 0, token 0: expected a bio label"):
        span_f1_score([["B-X"]], [["S-X"]], strict=True)
