"""What the estimators that hold a fitted emission family share."""

from typing import Any

from skseq._state import State, StateReader
from skseq.emissions._base import Emission, is_fitted_attribute
from skseq.emissions._independent import Independent

# The parameters from which an estimator makes its family, if it has them.
_FAMILY_PARAMETERS = ("emission", "alpha", "covariance_type", "min_variance")


class HasEmission:
    """Keeps and saves an estimator's fitted family, and shows its attributes, such as `means_`."""

    emission_: str
    distribution_: Emission
    _settings: dict[str, str]

    def __getattr__(self, name: str) -> Any:
        if name != "distribution_" and is_fitted_attribute(name) and hasattr(self, "distribution_"):
            family = self.distribution_
            if isinstance(family, Independent) and not hasattr(family, name):
                numeric_families = family.numeric_families()
                if len(numeric_families) == 1:
                    family = numeric_families[0]
            if hasattr(family, name):
                return getattr(family, name)
        return object.__getattribute__(self, name)  # raises a property's error, or the usual one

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
        names = [name for name in _FAMILY_PARAMETERS if hasattr(self, name)]
        return {name: repr(getattr(self, name)) for name in names}

    def _check_same_family(self, action: str) -> None:
        """Refuse to go on training a family that was made from other parameters."""
        for name, value in self._family_settings().items():
            before = self._settings.get(name)
            if value != before:
                raise ValueError(f"{action} needs the same {name} as before, {before}")
