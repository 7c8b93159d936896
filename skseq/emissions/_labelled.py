"""EM for an iterative family when each observation's component is known."""

from numpy.random import RandomState

from skseq._jit import Array
from skseq.emissions._arrays import one_hot
from skseq.emissions._base import Emission, Encoded, Statistics
from skseq.emissions._blocks import row_blocks
from skseq.learn import EMRun, Workers

MAX_ITER = 10_000
TOL = 1e-8


class _LabelledRows:
    """The model that `EMRun` improves, on blocks that are slices of the rows."""

    def __init__(self, family: Emission, X: Encoded, responsibilities: Array) -> None:
        self.family, self.X, self.responsibilities = family, X, responsibilities

    def e_step(self, block: slice) -> tuple[float, Statistics]:
        X, weights = self.X[block], self.responsibilities[block]
        scores, has_weight = self.family.scores(X, weights.shape[1]), weights > 0
        log_likelihood = float(scores[has_weight] @ weights[has_weight])
        return log_likelihood, self.family.summarise(X, weights)

    def m_step(self, statistics: Statistics) -> None:
        self.family.update(statistics)

    def log_prior(self) -> float:
        return self.family.log_prior()


def fit_to_labels(
    family: Emission, X: Encoded, labels: Array, n_components: int, weights: Array
) -> EMRun[_LabelledRows]:
    """Fit a family in place to rows with `labels` and `weights`, both of shape (n,)."""
    responsibilities = one_hot(labels, n_components, weights)
    family.initialise(X, responsibilities, RandomState(0))
    model = _LabelledRows(family, X, responsibilities)
    em = EMRun(model, row_blocks(X, n_components), weights.sum(), Workers())
    em.run(MAX_ITER, TOL, show=lambda loss: None)
    return em
