"""Compare hard with soft EM, and see what unlabelled text does for a tagger.

Usage: python em.py [TRAIN.conllu DEV.conllu]. Without files it uses the small sample.
"""

import sys
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skseq import HMM, HMMTagger
from skseq.datasets import load_sample
from skseq.emissions import Gaussian
from skseq.io import read_conllu

print("| true means | EM | iterations | fitted means | held-out log-likelihood |")
print("|---" * 5 + "|")
for gap in (5, 1):
    family = Gaussian(means=[0, gap], covariances=[1, 1])
    truth = HMM.from_tables([0.5, 0.5], [[0.8, 0.2], [0.2, 0.8]], family)
    train, test = (truth.sample(500, 20, random_state=seed)[0] for seed in (0, 1))
    for em in ("soft", "hard"):
        hmm = HMM(2, em=em, random_state=0).fit(train)
        means = "{:.2f}, {:.2f}".format(*sorted(hmm.means_.ravel()))
        print(f"| 0, {gap} | {em} | {hmm.n_iter_} | {means} | {hmm.score(test):.3f} |")

if len(sys.argv) == 3:
    (X, y), dev = map(read_conllu, sys.argv[1:])
else:
    X, y = load_sample()
    X, y, dev = X[:250], y[:250], (X[250:], y[250:])
order = np.random.default_rng(0).permutation(len(X))[:1100]
X, y = [X[i] for i in order], [y[i] for i in order]
hidden = y[:100] + [[None] * len(labels) for labels in y[100:]]

warnings.simplefilter("ignore", ConvergenceWarning)  # some fits are cut short on purpose
print(f"\n| 100 labelled sentences and {len(X) - 100} others | accuracy |\n|---|---|")
for name, parameters in {
    "without the others": {"unlabelled_weight": 0},
    "default": {},
    "`unlabelled_weight=1, max_iter=1`": {"unlabelled_weight": 1, "max_iter": 1},
    "`unlabelled_weight=1`": {"unlabelled_weight": 1},
}.items():
    print(f"| {name} | {100 * HMMTagger(**parameters).fit(X, hidden).score(*dev):.1f} |")
