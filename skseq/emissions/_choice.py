"""From an estimator's `emission` parameter to a family that suits the data."""

import numpy as np
from sklearn.base import clone

from skseq._validation import describe
from skseq.corpus import Corpus, Observations
from skseq.emissions._automatic import automatic_name
from skseq.emissions._base import Emission
from skseq.emissions._categorical import Categorical
from skseq.emissions._counts import Bernoulli, Multinomial, Poisson
from skseq.emissions._gaussian import Gaussian
from skseq.emissions._independent import Independent
from skseq.emissions._listed import check_families
from skseq.emissions._mixture import Mixture
from skseq.emissions._regression import Regression


def is_categorical(emission: object) -> bool:
    """Say whether a family, or its name, is categorical."""
    if isinstance(emission, str):
        return emission == "categorical"
    return isinstance(emission, Categorical)


def make_family(
    emission: str | Emission,
    observations: Observations,
    alpha: float,
    gaussian: Gaussian,
    n_tokens: int | None = None,
) -> tuple[str, Emission]:
    """Give the family's name, and a new family whose encoding is fitted to the observations.

    A family that is given by name is made from `alpha` and `gaussian`. `n_tokens` is the size of
    the data, if the observations are only its representatives.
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
        name = emission
        if emission == "auto":
            name = automatic_name(observations, n_tokens or observations.n_tokens)
        family = by_name[name]
    else:
        raise ValueError(
            f"emission must be 'auto', {', '.join(map(repr, by_name))} or an Emission, "
            f"got {describe(emission)}"
        )
    family = _adapt(family, observations, alpha)
    family.fit_encoding(observations)
    return name, family


def check_family_uses(family: Emission, **parameters: object) -> None:
    """Refuse any of these parameters, set on an estimator, that its family would ignore."""
    for name, value in parameters.items():
        in_use = [getattr(part, name) for part in _nested_families(family) if hasattr(part, name)]
        is_switched_off = not in_use and value == 0  # as asked, there is no smoothing or floor
        if value in in_use or is_switched_off:
            continue
        if in_use:
            raise ValueError(
                f"{name}={value!r} would be ignored, because emission={family} has its "
                f"own {name}={in_use[0]!r}. Set it only there"
            )
        raise ValueError(
            f"{name}={value!r} would be ignored, because {type(family).__name__} "
            "emissions have no such parameter. Leave it at its default, or set another emission"
        )


def names_columns(emission: object) -> bool:
    """Say whether a family's parameters refer to columns by name, which a matrix does not keep."""
    keys: list[object] = []
    if isinstance(emission, Regression):
        keys = [emission.target, *np.ravel(np.array(emission.inputs, object))]
    elif isinstance(emission, Independent):
        keys = list(check_families(emission.families))
    return any(isinstance(key, str) for key in keys)


def has_mixture(family: Emission) -> bool:
    """Say whether a family whose encoding is fitted is a mixture, or holds one."""
    return any(isinstance(nested, Mixture) for nested in _nested_families(family))


def _nested_families(family: Emission) -> list[Emission]:
    """List a family whose encoding is fitted, and those inside it."""
    inner = []
    if isinstance(family, Mixture):
        inner = [family.parts_]
    elif isinstance(family, Independent):
        inner = family.numeric_families()
    return [family, *(nested for part in inner for nested in _nested_families(part))]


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
    reads_dicts = isinstance(family, Multinomial | Bernoulli | Categorical)
    return family if reads_dicts or family.reads_columns else Independent(alpha, family)
