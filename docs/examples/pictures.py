"""Draw each picture of skseq.plot. The one argument is the folder to put them in."""

import sys
from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline

from skseq import CRF, HMM, BayesianNetwork, TokenFeatures, plot
from skseq.datasets import load_sample

X, y = load_sample()
tagger = make_pipeline(TokenFeatures(), CRF()).fit(X, y)
sentence = ["Nora", "Quist", "left", "Acme", "for", "a", "farm", "near", "Oslo", "."]

random = np.random.default_rng(0)
series = np.repeat([0, 3, 0, 6, 3, 0], [40, 25, 20, 35, 50, 30]) + random.normal(size=200)

edges = [("season", "rain"), ("season", "hose"), ("rain", "wet grass"), ("hose", "wet grass")]
edges += [("rain", "traffic"), ("wet grass", "muddy shoes"), ("season", "traffic")]
network = BayesianNetwork(edges).fit([dict.fromkeys(np.ravel(edges).tolist(), "yes")])

words = ["The", "old", "ferry", "takes", "cars", "to", "the", "island", "."]
heads = [3, 3, 4, 0, 4, 8, 8, 4, 4]
relations = ["det", "amod", "nsubj", "root", "obj", "case", "det", "obl", "punct"]

pictures = {
    "transitions": plot.TransitionDisplay.from_estimator(tagger),
    "weights": plot.TopWeightsDisplay.from_estimator(tagger, "B-LOC", n=6),
    "marginals": plot.MarginalsDisplay.from_estimator(tagger, sentence),
    "loss": plot.LossCurveDisplay.from_estimator(tagger),
    "states": plot.StatesDisplay.from_estimator(HMM(3, random_state=0).fit([series]), series),
    "network": plot.NetworkDisplay.from_estimator(network),
    "tree": plot.TreeDisplay(words, list(zip(heads, relations, strict=True))).plot(),
}
for name, display in pictures.items():
    display.figure_.savefig(Path(sys.argv[1], f"{name}.png"), dpi=100)
