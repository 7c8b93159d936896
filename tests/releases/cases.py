"""Named settings that between them reach everything that a model stores.

Only the documented API of 0.1.0 appears here, so that this file runs under every release.
A name starts with its area, such as ``crf_`` or ``hmm_``.
"""

import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline, make_union

from skseq import (
    CRF,
    HMM,
    MEMM,
    SVM,
    BayesianNetwork,
    BayesianNetworkClassifier,
    CaseFeatures,
    DependencyParser,
    GaussianMixture,
    GazetteerFeatures,
    HashedFeatures,
    HMMClassifier,
    HMMTagger,
    KMeans,
    LinearRegression,
    MarkovNetwork,
    MaxEnt,
    MRFRanker,
    NaiveBayes,
    Perceptron,
    RowClassifier,
    StructuredPerceptron,
    Summarizer,
    TokenFeatures,
    TokenUnion,
    TriggerFeatures,
    WordVectors,
    crfsuite,
)
from skseq.emissions import (
    Bernoulli,
    Categorical,
    Gaussian,
    Independent,
    Mixture,
    Multinomial,
    Poisson,
)
from skseq.graph import Factor, FactorGraph
from skseq.io import read_network, write_bif
from skseq.nlp import Index
from tests.releases import data as d


class Case(NamedTuple):
    """A function that makes the model to save, and the data to query and train it further on."""

    make: Callable
    data: d.Data


def fitted(model, data, then=None):
    """Fit a copy of the model, and then set any parameters in `then`."""
    return Case(lambda: clone(model).fit(*data.train).set_params(**then or {}), data)


def weighted(model, data):
    X, y = data.train
    weights = np.arange(X.shape[0] if hasattr(X, "shape") else len(X)) % 4 / 2
    return Case(lambda: clone(model).fit(X, y, sample_weight=weights), data)


def streamed(model, data, **first_call):
    """Train by two calls of partial_fit."""
    X, y = data.train

    def make():
        begun = clone(model).partial_fit(X[:12], y[:12], **first_call)
        return begun.partial_fit(X[12:], y[12:])

    return Case(make, data)


def warm_started(model, data):
    def make():
        return clone(model).fit(*data.more).set_params(warm_start=True).fit(*data.train)

    return Case(make, data)


def unfitted(model, data):
    return Case(lambda: clone(model), data)


def through_file(write, read):
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder) / "model.bif")
        return read(path)


SEED = {"random_state": 0}
STOP_EARLY = {"early_stopping": True, "validation_fraction": 0.25, "n_iter_no_change": 2, **SEED}
STEPS = [("O", "O"), ("O", "B"), ("B", "O"), ("B", "B"), ("B", "I"), ("I", "I"), ("I", "O")]
STEPS += [("I", "B")]


def crf_from_weights():
    coef = np.array([[1.5, 0, -0.2], [0.7, 0, 0.1], [-1, 2, 0.3]])
    transitions = np.array([[-1, 1.2, 0.2], [-0.5, 0.4, 0.1], [0.3, -2, 0.6]])
    return CRF.from_weights(["B", "I", "O"], ["title", "word:the", "length"], coef, transitions)


def crf_cases():
    def sgd(**settings):
        return CRF(**{"solver": "sgd", "max_iter": 6, **SEED} | settings)

    return {
        "default": fitted(CRF(), d.DICTS),
        "new_labels": fitted(CRF(), d.NEW_LABELS),
        "l1": fitted(CRF(c1=0.2, c2=0.01), d.NEW_LABELS),
        "order_2": fitted(CRF(order=2), d.NEW_LABELS),
        "order_2_free": fitted(CRF(order=2, constraints=None, transitions="seen"), d.PREFIXES),
        "edge_features": fitted(CRF(edge_features=True), d.NEW_LABELS),
        "edge_features_by_key": fitted(CRF(0.05, edge_features=["title"], order=2), d.DICTS),
        "edge_vectors": fitted(CRF(edge_features=["v"], pairs="all"), d.DICTS_WITH_VECTORS),
        "all_pairs": fitted(CRF(pairs="all"), d.NEW_LABELS),
        "seen_transitions": fitted(CRF(transitions="seen", constraints=None), d.DICTS),
        "min_count": fitted(CRF(min_count=3), d.DICTS),
        "bio": fitted(CRF(constraints="bio", decoder="marginal"), d.DICTS),
        "bioes": fitted(CRF(constraints="bioes"), d.in_scheme("bioes")),
        "bilou": fitted(CRF(), d.in_scheme("bilou")),
        "iob1": fitted(CRF(constraints="iob1"), d.in_scheme("iob1")),
        "listed_constraints": fitted(CRF(constraints=STEPS), d.PREFIXES),
        "no_boundaries": fitted(CRF(fit_boundaries=False), d.DICTS),
        "class_weight": fitted(CRF(class_weight={"B-PER": 3}), d.DICTS),
        "balanced": fitted(CRF(class_weight="balanced"), d.DICTS),
        "partial_labels": fitted(CRF(), d.PARTIAL),
        "integer_labels": fitted(CRF(), d.INTEGER_LABELS),
        "one_label": fitted(CRF(), d.ONE_LABEL),
        "sample_weight": weighted(CRF(), d.DICTS),
        "names": fitted(CRF(), d.NAMES),
        "nested": fitted(CRF(), d.NESTED),
        "vectors": fitted(CRF(), d.VECTORS),
        "dicts_with_vectors": fitted(CRF(c1=0.1), d.DICTS_WITH_VECTORS),
        "large_values": fitted(CRF(), d.LARGE_VALUES),
        "float64": fitted(CRF(tol=1e-8), d.DICTS),
        "early_stopping": fitted(CRF(**STOP_EARLY), d.DICTS),
        "warm_started": warm_started(CRF(), d.NEW_LABELS),
        "sgd": fitted(sgd(), d.NEW_LABELS),
        "sgd_l1": fitted(sgd(c1=0.1), d.DICTS),
        "sgd_order_2": fitted(sgd(order=2, edge_features=["title"]), d.NEW_LABELS),
        "sgd_large_values": fitted(sgd(), d.LARGE_VALUES),
        "sgd_early_stopping": fitted(sgd(**STOP_EARLY), d.DICTS),
        "sgd_random_state": fitted(sgd(random_state=np.random.RandomState(1)), d.PARTIAL),
        "sgd_streamed": streamed(sgd(), d.NEW_LABELS),
        "sgd_streamed_seen": streamed(sgd(transitions="seen", min_count=2), d.DICTS_WITH_VECTORS),
        "sgd_streamed_classes": streamed(
            sgd(pairs="all"), d.INTEGER_LABELS, classes=[-1, 2, 7, 10]
        ),
        "from_weights": Case(crf_from_weights, d.PREFIXES),
        "unfitted": unfitted(CRF(0.1, constraints=STEPS, class_weight={"B": 2}), d.PREFIXES),
        "changed_structure": fitted(CRF(), d.DICTS, then={"order": 2, "constraints": None}),
        "changed_solver": fitted(CRF(**SEED), d.DICTS, then={"solver": "sgd", "c2": 2}),
        "changed_edges": fitted(
            CRF(edge_features=["title"]),
            d.DICTS,
            then={"edge_features": None, "fit_boundaries": False, "decoder": "marginal"},
        ),
    }


def memm_cases():
    return {
        "order_0": fitted(MEMM(order=0), d.NEW_LABELS),
        "order_1": fitted(MEMM(), d.NEW_LABELS),
        "order_2": fitted(MEMM(order=2, decoder="greedy"), d.DICTS),
        "edge_features": fitted(MEMM(edge_features=["title"], c1=0.1), d.DICTS),
        "large_values": fitted(MEMM(order=0, pairs="all", constraints=None), d.LARGE_VALUES),
        "partial_labels": fitted(MEMM(class_weight="balanced", **STOP_EARLY), d.PARTIAL),
        "estimator_order_0": fitted(MEMM(MaxEnt(), order=0), d.DICTS),
        "estimator_order_1": fitted(MEMM(NaiveBayes(), min_count=2), d.INTEGER_LABELS),
        "estimator_order_2": fitted(MEMM(MaxEnt(), order=2, constraints=STEPS), d.PREFIXES),
        "estimator_edges": fitted(MEMM(MaxEnt(), edge_features=["title"]), d.DICTS_WITH_VECTORS),
        "estimator_vectors": fitted(MEMM(MaxEnt(), decoder="marginal"), d.VECTORS),
        "estimator_one_label": fitted(MEMM(MaxEnt()), d.ONE_LABEL),
        "changed": fitted(MEMM(MaxEnt()), d.DICTS, then={"estimator": None, "order": 2}),
    }


def perceptron_tagger_cases():
    def tagger(**settings):
        return StructuredPerceptron(max_iter=5, **settings)

    return {
        "default": fitted(tagger(), d.NEW_LABELS),
        "last_weights": fitted(tagger(average=False, calibrate=False), d.DICTS),
        "all_pairs": weighted(tagger(pairs="all", fit_boundaries=False), d.INTEGER_LABELS),
        "large_values": fitted(tagger(class_weight="balanced"), d.LARGE_VALUES),
        "early_stopping": fitted(tagger(min_count=2, **STOP_EARLY), d.PARTIAL),
        "streamed": streamed(tagger(), d.NEW_LABELS),
        "changed": fitted(tagger(), d.DICTS, then={"average": False}),
    }


def crfsuite_from_file():
    model = crfsuite.CRF(max_iterations=10).fit(*d.DICTS.train).model_
    return through_file(lambda path: crfsuite.write_model(path, model), crfsuite.read_model)


def crfsuite_cases():
    def crf(*algorithm, **settings):
        return crfsuite.CRF(*algorithm, max_iterations=8, **settings)

    everything = {"all_possible_states": True, "all_possible_transitions": True}
    return {
        **{name: fitted(crf(name), d.DICTS) for name in ("lbfgs", "l2sgd", "ap", "pa", "arow")},
        "l1": fitted(crf(c1=0.1, min_freq=2), d.NAMES),
        "all_possible": fitted(crf(**everything), d.NESTED),
        "development_data": Case(lambda: crf().fit(*d.DICTS.train, *d.DICTS.more), d.DICTS),
        "read_model": Case(crfsuite_from_file, d.DICTS),
        "unfitted": unfitted(crf("pa", pa_type=2), d.DICTS),
    }


def rows_cases():
    return {
        "array": fitted(RowClassifier(CRF(), 0), d.NUMBERED_ROWS),
        "sparse": fitted(RowClassifier(MEMM(), 0, decoder="viterbi"), d.NUMBERED_SPARSE),
        "frame": fitted(RowClassifier(CRF(), "id"), d.NUMBERED_FRAME),
        "hmm_tagger_array": fitted(RowClassifier(HMMTagger(), 0), d.NUMBERED_ROWS),
        "hmm_tagger_frame": fitted(RowClassifier(HMMTagger(), "id"), d.NUMBERED_FRAME),
        "changed": fitted(RowClassifier(CRF(), 0), d.NUMBERED_ROWS, then={"sequence": 1}),
    }


def hmm_cases():
    def hmm(emission="auto", n_components=3, **settings):
        return HMM(n_components, emission, **{"n_init": 2, "max_iter": 8, **SEED} | settings)

    def plain(model, data, **then):
        return fitted(model, data.unlabelled(), then)

    start, steps = [0.6, 0.4], [[0.7, 0.3], [0.4, 0.6]]
    table = [[0.5, 0.3, 0.1, 0.1], [0.0, 0.2, 0.3, 0.5]]
    given = {"n_components": 2, "start": start, "transitions": steps}
    means = Gaussian("diag", means=[[0, 0], [4, -4]], fixed=["means"])
    mask = np.array([[1, 1, 0], [0, 1, 1], [1, 0, 1]], bool)
    letters, integers = d.LETTERS.unlabelled(), d.INTEGERS.unlabelled()
    ending = {"end": [0.1, 0.2], "transitions": [[0.6, 0.3], [0.2, 0.6]], "symbols": list("abcd")}
    return {
        "letters": plain(hmm(), d.LETTERS),
        "integers": plain(hmm(alpha=0, transition_alpha=0), d.INTEGERS),
        **{
            f"gaussian_{kind}": plain(hmm(covariance_type=kind), d.SERIES)
            for kind in ("spherical", "diag", "tied", "full")
        },
        "scalars": plain(hmm(decoder="marginal"), d.SCALARS),
        "missing_values": plain(hmm(), d.GAPS),
        "mixture": plain(hmm("mixture", 2), d.SERIES),
        "poisson_mixture": plain(hmm(Mixture(2, Poisson()), 2), d.COUNTS),
        "categorical_mixture": plain(hmm(Mixture(2, Categorical()), 2), d.LETTERS),
        "poisson": plain(hmm("poisson"), d.COUNTS),
        "multinomial": plain(hmm(), d.SPARSE_COUNTS),
        "bernoulli": plain(hmm("bernoulli"), d.COUNTS),
        "dicts": plain(hmm(), d.RECORDS),
        "left_to_right": plain(hmm(allowed="left-to-right", end=True), d.SERIES),
        "mask": plain(hmm(allowed=mask), d.LETTERS),
        "end_state": plain(hmm(end=True), d.LETTERS),
        "hard_em": plain(hmm(em="hard"), d.SERIES),
        "given": plain(hmm(Categorical(0.1, table, list("abcd")), **given), d.LETTERS),
        "fixed_chain": plain(hmm(means, fixed=["start", "transitions"], **given), d.SERIES),
        "fixed_emission": plain(hmm(Poisson([[1, 1], [4, 4]]), 2, fixed=["emission"]), d.COUNTS),
        "on_transitions": plain(hmm(n_components=2, emit_on="transitions"), d.LETTERS),
        "on_transitions_end": plain(hmm("auto", 2, emit_on="transitions", end=True), d.INTEGERS),
        "sample_weight": weighted(hmm(), letters),
        "from_tables": Case(lambda: HMM.from_tables(start, steps, table), integers),
        "from_tables_end": Case(lambda: HMM.from_tables(start, emissions=table, **ending), letters),
        "from_tables_on_transitions": Case(
            lambda: HMM.from_tables(start, steps, [table, table[::-1]]), integers
        ),
        "unfitted": unfitted(hmm(means, 2), d.SERIES.unlabelled()),
        "changed_family": plain(hmm(), d.SERIES, covariance_type="diag"),
        "changed_chain": plain(hmm(), d.LETTERS, end=True, emit_on="transitions", n_components=2),
        "tagger_words": fitted(HMMTagger(), d.WORDS),
        "tagger_order_2": fitted(HMMTagger(2), d.WORDS),
        "tagger_unsmoothed": weighted(HMMTagger(alpha=0, constraints=None), d.LETTERS),
        "tagger_dicts": fitted(HMMTagger(constraints=STEPS), d.PREFIXES),
        "tagger_names": fitted(HMMTagger(), d.NAMES),
        "tagger_gaussian": fitted(HMMTagger(covariance_type="full"), d.SERIES),
        "tagger_mixture": fitted(HMMTagger(emission="mixture", **SEED), d.SERIES),
        "tagger_partial_words": fitted(
            HMMTagger(), d.WORDS.without_new_tokens().partly_labelled({"O"})
        ),
        "tagger_partial_series": fitted(HMMTagger(2), d.SERIES.partly_labelled({0})),
        "tagger_changed": fitted(HMMTagger(), d.WORDS, then={"order": 2, "alpha": 1}),
        "classifier_letters": fitted(HMMClassifier(hmm()), d.by_sequence(d.LETTERS)),
        "classifier_series": fitted(HMMClassifier(hmm("auto", 2)), d.by_sequence(d.SERIES)),
        "classifier_dicts": fitted(HMMClassifier(hmm("auto", 2)), d.by_sequence(d.RECORDS)),
    }


def flat_cases():
    inputs = {"dense": d.ROWS, "sparse": d.SPARSE, "frame": d.FRAME, "dicts": d.RICH_DICTS}
    classifiers = {
        "maxent": MaxEnt(),
        "perceptron": Perceptron(),
        "svm": SVM(),
        "naive_bayes": NaiveBayes(),
    }
    cases = {}
    for kind, data in inputs.items():
        for name, model in classifiers.items():
            cases[f"{name}_{kind}"] = fitted(model, data)
        cases[f"regression_{kind}"] = fitted(LinearRegression(0.1), d.numeric_targets(data))
        unlabelled = data.unlabelled()
        if kind in ("frame", "dicts"):
            unlabelled = unlabelled.without_new_tokens()
        cases[f"k_means_{kind}"] = fitted(KMeans(3, **SEED), unlabelled)
    for solver in ("cg", "gis", "sgd"):
        cases[f"maxent_{solver}"] = fitted(MaxEnt(solver=solver, max_iter=20, **SEED), d.ROWS)
    for kind in ("spherical", "diag", "tied", "full"):
        mixture = GaussianMixture(2, covariance_type=kind, **SEED)
        cases[f"mixture_{kind}"] = fitted(mixture, d.ROWS.unlabelled())

    classes = ["green", "red", "青"]
    diagonal = GaussianMixture(2, covariance_type="diag", **SEED)
    given = GaussianMixture(2, weights_init=[0.3, 0.7], means_init=np.eye(2, 4), **SEED)
    union = make_union(KMeans(2, **SEED), KMeans(3, "cosine", **SEED))
    return cases | {
        "maxent_binary": weighted(MaxEnt(0.5, fit_intercept=False), d.BINARY),
        "maxent_booleans": fitted(MaxEnt(class_weight="balanced"), d.BINARY.with_y(np.bool_)),
        "maxent_categories": fitted(MaxEnt(), d.CATEGORY_FRAME),
        "maxent_numeric_frame": fitted(MaxEnt(), d.NUMERIC_FRAME),
        "perceptron_binary": fitted(Perceptron(False, False, fit_intercept=False), d.BINARY),
        "perceptron_streamed": streamed(Perceptron(), d.ROW_DICTS, classes=classes),
        "svm_linear": fitted(SVM(kernel="linear", decision_function_shape="ovo"), d.ROWS),
        "svm_linear_sparse": fitted(SVM(kernel="linear", calibrate=False), d.SPARSE),
        "svm_poly": weighted(SVM(2, "poly", "auto", degree=2, coef0=1), d.BINARY),
        "svm_precomputed": fitted(SVM(kernel="precomputed"), d.KERNEL_ROWS),
        "svm_far_from_zero": fitted(SVM(), d.ROWS.with_x(lambda X: X + 1e6)),
        "svm_changed": fitted(SVM(), d.ROWS, then={"kernel": "poly", "gamma": 3.0}),
        "naive_bayes_categorical": fitted(NaiveBayes("categorical"), d.SYMBOL_ROWS),
        "naive_bayes_bernoulli": fitted(NaiveBayes(Bernoulli(0.5)), d.SPARSE),
        "naive_bayes_bernoulli_dicts": fitted(NaiveBayes("bernoulli"), d.ROW_DICTS),
        "naive_bayes_multinomial_dicts": fitted(NaiveBayes(Multinomial(0.5)), d.ROW_DICTS),
        "naive_bayes_poisson": fitted(
            NaiveBayes("poisson", priors=[0.2, 0.3, 0.5]), d.WHOLE_NUMBERS
        ),
        "naive_bayes_full": weighted(NaiveBayes(Gaussian("full")), d.ROWS),
        "naive_bayes_sparse_gaussian": fitted(NaiveBayes("gaussian"), d.SPARSE),
        "naive_bayes_tied_dicts": fitted(
            NaiveBayes(Independent(1, Gaussian("tied"))), d.RICH_DICTS
        ),
        "naive_bayes_streamed": streamed(NaiveBayes(), d.RICH_DICTS, classes=classes),
        "naive_bayes_changed": fitted(NaiveBayes(), d.SPARSE, then={"alpha": 3}),
        "regression_two_targets": fitted(LinearRegression(), d.numeric_targets(d.ROWS, 2)),
        "k_means_cosine": weighted(KMeans(3, "cosine", n_init=2, **SEED), d.ROWS.unlabelled()),
        "k_means_given": fitted(KMeans(2, init=np.eye(2, 4)), d.ROWS, then={"metric": "cosine"}),
        "mixture_given": fitted(given, d.ROWS.unlabelled()),
        "mixture_sparse": fitted(diagonal, d.SPARSE.unlabelled()),
        "mixture_frame": fitted(diagonal, d.NUMERIC_FRAME.unlabelled()),
        "mixture_dicts": fitted(diagonal, d.NUMERIC_DICTS.unlabelled()),
        "feature_union": fitted(make_pipeline(union, MaxEnt()), d.ROWS),
    }


def sprinkler():
    wet = [[[0.99, 0.01], [0.1, 0.9]], [[0.2, 0.8], [0.0, 1.0]]]
    tables = {
        "rain": [0.8, 0.2],
        "hose": [0.9, 0.1],
        "wet": (["rain", "hose"], wet),
        "grass": (["wet"], [[0.5, 0.4, 0.1], [0.1, 0.4, 0.5]]),
    }
    return BayesianNetwork.from_tables(tables, {"rain": ["no", "yes"], "hose": [False, True]})


def factors():
    states = {"rain": ["yes", "no"], "hose": [False, True]}
    return [
        Factor(["rain", "wet"], [[0.4, 1.5], [1.2, 0.7]], states),
        Factor(["hose", "wet"], [[2, 1], [0.5, 3]], states),
        Factor(["wet", "grass"], [[3, 2, 0], [0.5, 2, 4]]),
    ]


def read_uai(kind):
    text = f"{kind}\n2\n2 3\n2\n1 0\n2 0 1\n2\n0.3 0.7\n6\n0.1 0.3 0.6 0.5 0.4 0.1\n"
    return through_file(lambda path: path.write_text(text), read_network)


def graph_cases():
    edges = [("rain", "wet"), ("hose", "wet"), ("wet", "grass")]
    hidden = {"states": {"season": ["dry", "damp"]}, "max_iter": 10, **SEED}
    seasonal = [*edges, ("season", "rain"), ("season", "hose")]
    as_text = d.WEATHER.with_x(lambda X: [{k: str(v) for k, v in row.items()} for row in X])
    pairs = d.WEATHER_ARRAY.with_x(lambda X: X[:, 2:])

    def read_bif():
        return through_file(lambda path: write_bif(path, sprinkler()), read_network)

    return {
        "bayesian_edges": weighted(BayesianNetwork(edges, alpha=0.5), d.WEATHER),
        "bayesian_hill_climb": fitted(BayesianNetwork(max_parents=2), d.WEATHER_FRAME),
        "bayesian_chow_liu": fitted(BayesianNetwork(structure="chow-liu"), d.WEATHER_ARRAY),
        "bayesian_missing": fitted(BayesianNetwork(edges), d.WEATHER_WITH_GAPS),
        "bayesian_hidden": fitted(BayesianNetwork(seasonal, **hidden), d.WEATHER),
        "bayesian_from_tables": Case(sprinkler, d.WEATHER_WITH_GAPS),
        "bayesian_bif": Case(read_bif, as_text),
        "bayesian_uai": Case(lambda: read_uai("BAYES"), pairs),
        "bayesian_changed": fitted(BayesianNetwork(edges), d.WEATHER, then={"edges": edges[:1]}),
        "markov_chow_liu": fitted(MarkovNetwork(), d.WEATHER_FRAME),
        "markov_cliques": fitted(MarkovNetwork([["rain", "hose", "wet"]], c1=0.5), d.WEATHER),
        "markov_hidden": fitted(MarkovNetwork(seasonal, **hidden), d.WEATHER_WITH_GAPS),
        "markov_from_factors": Case(lambda: MarkovNetwork.from_factors(factors()), d.WEATHER),
        "markov_moralised": Case(lambda: sprinkler().moralise(), d.WEATHER),
        "markov_uai": Case(lambda: read_uai("MARKOV"), pairs),
        "classifier_frame": fitted(BayesianNetworkClassifier(), d.FRAME),
        "classifier_array": fitted(BayesianNetworkClassifier([], n_bins=3), d.BINARY),
        "classifier_dicts": fitted(
            BayesianNetworkClassifier([("x", "z")], target="y"), d.ROW_DICTS
        ),
        "factor": Case(lambda: factors()[0], d.WEATHER),
        "factor_graph": Case(lambda: FactorGraph(factors(), {"alone": ["x", "y"]}, 64), d.WEATHER),
    }


def nlp_cases():
    def parser(order, **settings):
        return DependencyParser(order, max_iter=3, **SEED, **settings)

    named = {f"text {i}" if i % 2 else ("text", i): text for i, text in enumerate(d.TEXTS)}
    by_name = d.QUERIES.with_y(lambda y: [[list(named)[i] for i in own] for own in y])

    def index():
        return Index(named, ["the", "of"], lowercase=False, token_pattern=r"\w\w+")

    return {
        "parser_order_1": fitted(parser(1), d.BARE_TREES),
        "parser_order_2": fitted(parser(2, max_heads=4), d.MORPHOLOGY),
        "parser_projective": fitted(parser(2, projective=True, tag_key="pos", columns=[]), d.TREES),
        "parser_new_words": fitted(parser(1), d.TREES._replace(more=d.TREES.test)),
        "parser_changed": fitted(parser(1), d.TREES, then={"projective": True, "c2": 3}),
        "ranker_terms": fitted(MRFRanker(d.TEXTS, "none", stop_words="english"), d.QUERIES),
        "ranker_full": fitted(MRFRanker(d.TEXTS, "full", window=2), d.QUERIES),
        "ranker_index": Case(lambda: MRFRanker(index()).fit(*by_name.train), by_name),
        "ranker_unjudged": Case(lambda: MRFRanker(named).fit(), by_name),
        "ranker_changed": fitted(MRFRanker(d.TEXTS), d.QUERIES, then={"dependence": "none"}),
        "index": Case(index, by_name),
        "summarizer": fitted(Summarizer(2), d.DOCUMENTS),
        "summarizer_speech": fitted(Summarizer(max_words=0.5, n_bins=3), d.TRANSCRIPTS),
    }


VECTORS = {word: d.word_vector(word) for word in ("the", "in", "Oslo", ".", "of")}


def features_cases():
    conjunctions = ["auto", [("pos", -1), ("suffix2", 0)]]
    parts = {
        "tokens": TokenFeatures(0, prefixes=0, suffixes=1, conjunctions=None),
        "case": CaseFeatures(),
        "gazetteer": GazetteerFeatures({"a": ["in the", ["of"]], "b": ["The"]}, ignore_case=True),
        "triggers": TriggerFeatures(["in", "the"], max_distance=2),
        "trigger_groups": TriggerFeatures({"small": ["a", "the", "of"]}, ignore_case=False),
        "vectors": WordVectors(VECTORS),
    }
    union = TokenUnion([*parts.items(), ("none", "drop")])
    hashed = HashedFeatures(parts["tokens"], 64)

    def read_vectors():
        text = "2 2\nthe 0.5 1\n. -1 2\n"
        model = through_file(
            lambda path: path.write_text(text), lambda path: WordVectors(path).fit(*d.WORDS.train)
        )
        return model.set_params(vectors=Path("gone.txt"))

    def frozen():
        step = FrozenEstimator(CaseFeatures().fit(*d.WORDS.more))
        return make_pipeline(step, CRF()).fit(*d.WORDS.train)

    return {
        **{name: fitted(part, d.WORDS) for name, part in parts.items()},
        "columns": fitted(TokenFeatures(1, conjunctions=conjunctions), d.COLUMNS),
        "unfitted": unfitted(TokenFeatures(1, columns=["pos"]), d.COLUMNS),
        "unfitted_union": unfitted(
            TokenUnion([("a", parts["tokens"]), ("b", parts["triggers"])]), d.WORDS
        ),
        "vectors_from_file": Case(read_vectors, d.WORDS),
        "gazetteer_changed": fitted(parts["gazetteer"], d.WORDS, then={"ignore_case": False}),
        "hashed": fitted(hashed, d.WORDS),
        "hashed_dicts": fitted(HashedFeatures(n_features=32), d.DICTS_WITH_VECTORS),
        "pipeline": fitted(Pipeline([("a", union), ("b", "passthrough"), ("c", CRF())]), d.WORDS),
        "hashed_pipeline": fitted(make_pipeline(hashed, CRF()), d.WORDS),
        "frozen_pipeline": Case(frozen, d.WORDS),
    }


def neural_cases():
    if not find_spec("torch"):
        return {}
    from skseq.neural import EncoderFeatures, NeuralTagger

    def tagger(*design, **settings):
        sizes = {"embedding_size": 4, "spelling_size": 3, "hidden_size": 3, "max_iter": 2}
        return NeuralTagger(*design, **sizes | SEED | settings)

    return {
        "bilstm_crf": fitted(tagger(), d.WORDS),
        "gru_softmax": fitted(
            tagger("rnn", "softmax", cell="gru", n_layers=2, spelling_size=0), d.NEW_LABELS
        ),
        "elman_vectors": fitted(tagger(cell="elman", constraints=None, spelling_size=0), d.VECTORS),
        "window_memm": fitted(tagger("window", "memm", window=1, spelling_size=0), d.LARGE_VALUES),
        "word_vectors": fitted(tagger(vectors=VECTORS, spelling_size=0, **STOP_EARLY), d.WORDS),
        "streamed": streamed(tagger(class_weight={2: 3}, spelling_size=0), d.INTEGER_LABELS),
        "changed": fitted(tagger(), d.WORDS, then={"hidden_size": 5, "output": "softmax"}),
        "encoder_features": unfitted(EncoderFeatures(Path("encoder"), layers=[-1, -2]), d.WORDS),
    }


AREAS = {
    "crf": crf_cases,
    "memm": memm_cases,
    "perceptron_tagger": perceptron_tagger_cases,
    "crfsuite": crfsuite_cases,
    "rows": rows_cases,
    "hmm": hmm_cases,
    "flat": flat_cases,
    "graph": graph_cases,
    "nlp": nlp_cases,
    "features": features_cases,
    "neural": neural_cases,
}
CASES = {f"{area}_{name}": case for area, cases in AREAS.items() for name, case in cases().items()}
