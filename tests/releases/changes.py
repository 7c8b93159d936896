"""Where a model saved by 0.1.0 is meant to behave otherwise today. Nothing else may differ."""

import re

# A pattern for the names of cases, one for the start of the answers' names, and the reason.
CHANGES = [
    ("memm_estimator_.*", "refit > estimator_", "a new fit sorts the estimator's columns"),
]


def unchanged(case, answers):
    """Keep the recorded answers that must still hold."""
    patterns = [answer for cases, answer, _ in CHANGES if re.fullmatch(cases, case)]
    return {
        name: value
        for name, value in answers.items()
        if not any(re.match(pattern, name) for pattern in patterns)
    }
