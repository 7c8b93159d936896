import json

import pytest

from tests.releases.answers import differences
from tests.releases.changes import unchanged
from tests.releases.stored import ANSWERS, FOLDER, stored_answers

EXPECTED = json.loads(ANSWERS.read_text("utf-8"))

# These train in float32, whose rounding depends on the processor's vector width.
FLOAT32_TRAINING = """
    crf_order_2 crf_sgd hashed maxent memm memm_order_0 neural neural_of_dicts parser pipeline
    structured_perceptron
"""


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.skseq")))
def test_a_stored_model_answers_and_trains_as_in_the_first_release(name):
    if name.startswith("neural"):
        pytest.importorskip("torch")
    found, expected = stored_answers(name), unchanged(f"stored_{name}", EXPECTED[name])
    after_training = {key: value for key, value in expected.items() if " > " in key}
    as_loaded = {key: value for key, value in expected.items() if key not in after_training}
    assert differences(found, as_loaded, 1e-6) == []
    tolerance = 1e-3 if name in FLOAT32_TRAINING.split() else 1e-6
    assert differences(found, after_training, tolerance) == []
