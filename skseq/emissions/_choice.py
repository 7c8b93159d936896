"""From an estimator's `emission` parameter to a family with its first parameters."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.random import RandomState
from scipy.sparse import issparse
from sklearn.base import clone

from skseq._jit import Array
from skseq._state import State, StateReader
from skseq._validation import describe
from skseq.corpus import Corpus, Observations, Symbols
from skseq.emissions._base import Emission
from skseq.emissions._categorical import Categorical
from skseq.emissions._counts import Bernoulli, Multinomial, Poisson
from skseq.emissions._gaussian import Gaussian
from skseq.emissions._independent import Independent
from skseq.emissions._mixture import Mixture

NAMES = ("categorical", "multinomial", "bernoulli", "gaussian", "mixture", "poisson", "independent")

# EM starts from at most this many observations, or 50 for each component.
START_ROWS = 20_000

_BLOCK_CELLS, _BLOCK_ROWS = 1 << 18, 16_384


class HasEmission:
    """Gives an estimator its fitted family's attributes, such as `means_`."""

    emission_: str
    distribution_: Emission
    _settings: dict[str, str]

    def __getattr__(self, name: str) -> Any:
        family = self.__dict__.get("distribution_")
        if isinstance(family, Independent) and not hasattr(family, name):
            only = [*family.vectors_.values(), *filter(None, [getattr(family, "numbers_", None)])]
            family = only[0] if len(only) == 1 else None
        if name.endswith("_") and not name.startswith("_") and hasattr(family, name):
            return getattr(family, name)
        return object.__getattribute__(self, name)  # a property's own error, or the usual one

    def _set_emission(self, name: str, family: Emission) -> None:
        """Keep a fitted family, and note the parameters that it was made from."""
        self.emission_, self.distribution_ = name, family
        self._settings = self._family_settings()

    def _emission_state(self) -> State:
        """Give the field "emission" of a saved state."""
        return {"name": self.emission_, "family": self.distribution_, "settings": self._settings}

    def _restore_emission(self, state: StateReader, n_components: int) -> None:
        """Read that field from the state that holds it. The family must have `n_components`."""
        saved = state.section("emission")
        self.emission_ = saved.instance("name", str)
        self.distribution_ = saved.instance("family", Emission)  # type: ignore[type-abstract]
        self.distribution_.check_fitted(n_components)
        self._settings = saved.instance("settings", dict)

    def _family_settings(self) -> dict[str, str]:
        names = ("emission", "alpha", "covariance_type", "min_variance")
        return {name: repr(vars(self)[name]) for name in names if name in vars(self)}

    def _check_same_family(self, action: str) -> None:
        """Refuse to go on with a family that was made from other parameters."""
        for name, value in self._family_settings().items():
            if value != self._settings[name]:
                raise ValueError(
                    f"{action} needs the same {name} as before, {self._settings[name]}"
                )


def is_categorical(emission: Any) -> bool:
    """Say whether a family, or its name, is categorical."""
    return isinstance(emission, Categorical) or (
        isinstance(emission, str) and emission == "categorical"
    )


def make_family(
    emission: Any, observations: Observations, alpha: float, gaussian: Gaussian
) -> tuple[str, Emission]:
    """Give the name of the family, and a new one that has learnt the symbols or columns."""
    values = observations.values
    if isinstance(emission, Emission):
        name, family = type(emission).__name__.lower(), clone(emission)
    elif isinstance(emission, str) and emission in ("auto", *NAMES):
        name = emission if emission != "auto" else _by_type(values)
        families: tuple[Emission, ...] = (
            Categorical(alpha),
            Multinomial(alpha),
            Bernoulli(alpha),
            gaussian,
            Mixture(emission=gaussian),
            Poisson(),
            Independent(alpha, gaussian),
        )
        family = families[NAMES.index(name)]
    else:
        raise ValueError(
            f"emission must be 'auto', {', '.join(map(repr, NAMES))} or an Emission, "
            f"got {describe(emission)}"
        )
    is_wide = isinstance(values, np.ndarray) and values.shape[1] > 1
    if (
        type(family) is Categorical
        and (is_wide or isinstance(values, Corpus))
        and not family.has_initial_values
    ):
        family = Independent(family.alpha, "categorical")
    elif isinstance(values, Corpus):
        if isinstance(family, Mixture):
            family.emission = _for_dicts(family.emission or Gaussian(), alpha)
        else:
            family = _for_dicts(family, alpha)
    family.fit_encoding(observations)
    return name, family


def _by_type(values: Any) -> str:
    if isinstance(values, Symbols | Corpus):
        return "categorical" if isinstance(values, Symbols) else "independent"
    return "multinomial" if issparse(values) else "gaussian"


def _for_dicts(family: Emission, alpha: float) -> Emission:
    reads_dicts = isinstance(family, Independent | Multinomial | Bernoulli | Categorical)
    return family if reads_dicts else Independent(alpha, family)


def row_blocks(X: Any, n_components: int) -> list[slice]:
    """Cut encoded observations into blocks that stay in the cache, unless their sums would not."""
    n, width = X.shape[0], X.shape[-1] if isinstance(X, np.ndarray) and X.ndim == 2 else 0
    size = min(max(_BLOCK_CELLS // (width + n_components), 2 * width, 256), _BLOCK_ROWS)
    return [slice(*bounds) for bounds in pairwise([*range(0, n, size), n])] or [slice(0, 0)]


def sample_rows(n_rows: int, n_components: int, random: RandomState) -> Array:
    """Choose the rising observations that EM starts from."""
    most = max(START_ROWS, 50 * n_components)
    return np.arange(n_rows) if n_rows <= most else np.unique(random.randint(n_rows, size=most))


def initialise_from_clusters(
    family: Emission, X: Any, n_components: int, random: RandomState
) -> Array:
    """Give a family first parameters, and give the components' shares."""
    sample = X[sample_rows(X.shape[0], n_components, random)]
    if family.has_initial_values:
        weights = np.full((sample.shape[0], n_components), 1 / n_components)
    else:
        weights = family.initial_responsibilities(sample, n_components, random)
    family.initialise(sample, weights, random)
    return weights.sum(axis=0) / len(weights)


def by_block(function: Callable[[Any, slice], Any], X: Any, n_components: int) -> Any:
    """Yield ``function(block, its rows)`` for the blocks of `row_blocks`."""
    blocks = row_blocks(X, n_components)
    return (function(X if len(blocks) == 1 else X[rows], rows) for rows in blocks)
