"""From an estimator's `emission` parameter to a family that suits the data."""

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone

from skseq._validation import describe
from skseq.corpus import Corpus, Observations, Symbols
from skseq.emissions._base import Emission
from skseq.emissions._categorical import Categorical
from skseq.emissions._counts import Bernoulli, Multinomial, Poisson
from skseq.emissions._gaussian import Gaussian
from skseq.emissions._independent import Independent
from skseq.emissions._mixture import Mixture


def is_categorical(emission: object) -> bool:
    """Say whether a family, or its name, is categorical."""
    if isinstance(emission, str):
        return emission == "categorical"
    return isinstance(emission, Categorical)


def make_family(
    emission: str | Emission, observations: Observations, alpha: float, gaussian: Gaussian
) -> tuple[str, Emission]:
    """Give the family's name, and a new family whose encoding is fitted to the observations.

    A family that is given by name is made from `alpha` and `gaussian`.
    """
    by_name: dict[str, Emission] = {
        "categorical": Categorical(alpha),
        "multinomial": Multinomial(alpha),
        "bernoulli": Bernoulli(alpha),
        "gaussian": gaussian,
        "mixture": Mixture(emission=gaussian),
        "poisson": Poisson(),
        "independent": Independent(alpha, gaussian),
    }
    if isinstance(emission, Emission):
        name, family = type(emission).__name__.lower(), clone(emission)
    elif isinstance(emission, str) and emission in ("auto", *by_name):
        name = _automatic_name(observations) if emission == "auto" else emission
        family = by_name[name]
    else:
        raise ValueError(
            f"emission must be 'auto', {', '.join(map(repr, by_name))} or an Emission, "
            f"got {describe(emission)}"
        )
    family = _adapt(family, observations, alpha)
    family.fit_encoding(observations)
    return name, family


def _automatic_name(observations: Observations) -> str:
    if isinstance(observations.values, Symbols):
        return "categorical"
    if isinstance(observations.values, Corpus):
        return "independent"
    return "multinomial" if issparse(observations.values) else "gaussian"


def _adapt(family: Emission, observations: Observations, alpha: float) -> Emission:
    """Wrap a family in `Independent`, if it cannot read these dicts or rows by itself."""
    values = observations.values
    has_dicts = isinstance(values, Corpus)
    has_several_columns = isinstance(values, np.ndarray) and values.shape[1] > 1
    needs_several_symbols = has_dicts or has_several_columns
    if type(family) is Categorical and needs_several_symbols and not family.has_initial_values:
        return Independent(family.alpha, "categorical")
    if not has_dicts:
        return family
    if isinstance(family, Mixture):
        family.emission = _adapt_to_dicts(family.emission or Gaussian(), alpha)
        return family
    return _adapt_to_dicts(family, alpha)


def _adapt_to_dicts(family: Emission, alpha: float) -> Emission:
    reads_dicts = isinstance(family, Independent | Multinomial | Bernoulli | Categorical)
    return family if reads_dicts else Independent(alpha, family)
