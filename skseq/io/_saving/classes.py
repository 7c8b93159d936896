"""The classes that a file may name. A name never changes, though the place of its class may."""

from importlib import import_module


def _in(module: str, prefix: str, names: str) -> dict[str, tuple[str, str]]:
    return {f"{prefix}.{name}": (module, name) for name in names.split()}


_ESTIMATORS = """
    BayesianNetwork BayesianNetworkClassifier CRF CaseFeatures DependencyParser GaussianMixture
    GazetteerFeatures HMM HMMClassifier HMMTagger KMeans LinearRegression MEMM MRFRanker
    MarkovNetwork MaxEnt NaiveBayes Perceptron RowClassifier SVM StructuredPerceptron Summarizer
    HashedFeatures TokenFeatures TokenUnion TriggerFeatures WordVectors
"""
_EMISSIONS = "Bernoulli Categorical Gaussian Independent Mixture Multinomial Poisson Words"

# These hold nothing but their parameters, so they open under any version of scikit-learn.
CONTAINERS = {
    **_in("sklearn.pipeline", "sklearn.pipeline", "FeatureUnion Pipeline"),
    **_in("sklearn.frozen", "sklearn.frozen", "FrozenEstimator"),
}

PLACES = {
    **CONTAINERS,
    **_in("skseq", "skseq", _ESTIMATORS),
    **_in("skseq.crfsuite", "skseq.crfsuite", "CRF"),
    **_in("skseq.emissions", "skseq.emissions", _EMISSIONS),
    **_in("skseq.graph", "skseq.graph", "Factor FactorGraph"),
    **_in("skseq.neural", "skseq.neural", "EncoderFeatures NeuralTagger"),
    **_in("skseq.nlp", "skseq.nlp", "Index"),
    **_in("skseq.chain", "chain", "Arcs Chain Choices Lattice States"),
    **_in("skseq.corpus", "corpus", "Names RowFormat Vectoriser Vocabulary"),
    **_in("skseq.emissions._diagonal", "emissions", "Diagonal Moments"),
    **_in("skseq.emissions._full", "emissions", "Full"),
    **_in("skseq.emissions._independent", "emissions", "_Grouped"),
    **_in("skseq.flat._kernels", "svm", "Gram Kernel"),
    **_in("skseq.flat._pairwise", "svm", "Machines"),
    **_in("skseq.hmm._markov", "hmm", "Markov Rules"),
    **_in("skseq.linear", "linear", "Edges Intercepts Ledger Weights"),
    **_in("skseq.linear._pattern", "linear", "Pattern"),
    **_in("skseq.linear._survey", "linear", "Sizes"),
    **_in("skseq.neural._inputs", "neural", "Features Words"),
    **_in("skseq.neural._model", "neural", "Model"),
    **_in("skseq.neural._network", "neural", "Design"),
    **_in("skseq.nlp._cliques", "ranker", "Form"),
    **_in("skseq.nlp._parsing.heads", "parser", "HeadModel"),
    **_in("skseq.nlp._parsing.relations", "parser", "Labeller"),
    **_in("skseq.nlp._parsing.words", "parser", "Lexicon"),
    **_in("skseq.tagging._classifier", "memm", "Classifier"),
    **_in("skseq.tagging._table", "rows", "Schema"),
}


def class_named(name: str) -> type:
    """Give one of those classes."""
    module, attribute = PLACES[name]
    return getattr(import_module(module), attribute)


def name_of(kind: type) -> str | None:
    """Give a class's name, if it is one of them."""
    for name, (module, attribute) in PLACES.items():
        is_likely = attribute == kind.__name__ and f"{kind.__module__}.".startswith(f"{module}.")
        if is_likely and class_named(name) is kind:
            return name
    return None
