"""Where a model saved by 0.1.0 is meant to behave otherwise today. Nothing else may differ."""

import re

# A pattern for the names of cases, one for the start of the answers' names, and the reason.
CHANGES = [
    ("neural_encoder_features", "refit", "fit now opens the encoder, and this one is absent"),
    (
        "(stored_)?hmm_(?!tagger).*",
        r"(\w+ > )?(hmms_\[\d+\]\.)?parameters",
        "covariance_type='full' is now called 'auto'; test_hmm.py checks the conversion",
    ),
    (
        "hmm_classifier_(letters|series)",
        "refit > ",
        "a new fit sorts its states, and its start ignores the columns' units",
    ),
    (
        "crfsuite_(lbfgs|l2sgd|ap|pa|arow|development_data|unfitted)",
        "refit > ",
        "a new fit has weights for pairs that occur only with False, as CRFsuite does",
    ),
    ("memm_estimator_.*", "refit > estimator_", "a new fit sorts the estimator's columns"),
    (
        "crf_(class_weight|balanced|unfitted)|memm_partial_labels|perceptron_tagger_large_values"
        "|neural_streamed|stored_crf_order_2",
        "(warm_start|partial_fit) > ",
        "class_weight now weighs marginals when predicting, and is no cost in training",
    ),
    (
        "neural_window_memm",
        "(warm_start|partial_fit) > ",
        "new features are sorted among the old, so dropout draws for them in another order",
    ),
    (
        "stored_hmm_(of_words|on_transitions)",
        "warm_start > sample",
        "new symbols are sorted among the old, so a seed draws others",
    ),
    ("rows_(hmm_tagger_)?frame", "refit > ", "a new fit passes a DataFrame's columns on by name"),
    (
        "hmm_dicts|flat_mixture_dicts",
        "(warm_start > )?(forecast|sample)",
        "these were errors for feature dicts, and now cover the numeric keys",
    ),
    ("neural_word_vectors", "partial_fit", "partial_fit refuses early_stopping=True"),
    ("flat_perceptron_dicts", "partial_fit|warm_start", "updates now clip the extreme values"),
    (
        "flat_svm_(dense|frame|dicts|far_from_zero)",
        "refit",
        "the kernel is centred on medians, which rounds otherwise",
    ),
    (
        "graph_(bayesian_missing|bayesian_from_tables|markov_hidden)",
        "warm_start",
        "a new fit sorts the variables, as no row has all keys",
    ),
    (
        "graph_classifier_.*|nlp_summarizer.*",
        r"refit > (classifier_\.)?network_",
        "a new fit names a numeric column's states by its values or intervals",
    ),
    (
        "graph_classifier_array",
        "refit > ",
        "a quantile that falls between two rows takes the lower",
    ),
]


def unchanged(case, answers):
    """Keep the recorded answers that must still hold."""
    patterns = [answer for cases, answer, _ in CHANGES if re.fullmatch(cases, case)]
    return {
        name: value
        for name, value in answers.items()
        if not any(re.match(pattern, name) for pattern in patterns)
    }
