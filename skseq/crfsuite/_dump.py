"""The contents of a model, as CRFsuite lists them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from skseq._typing import Label
from skseq.crfsuite._model_file import read_contents
from skseq.tagging import CRF


@dataclass
class ParsedDump:
    """A model's header, the ids of its labels and attributes, and its non-zero weights."""

    header: dict[str, str]
    labels: dict[Any, str]
    attributes: dict[str, str]
    transitions: dict[tuple[Any, ...], float]
    state_features: dict[tuple[Any, ...], float]

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Describe a model file, in that file's order."""
        header, labels, names, transitions, states = read_contents(data)
        return cls(header, _ids(labels), _ids(names), transitions, states)

    @classmethod
    def from_model(cls, model: CRF, labels: Sequence[Label]) -> Self:
        """Describe a model that has no file, and so only the counts in its header."""
        names = model.feature_names_.tolist()
        header = {"num_labels": str(len(labels)), "num_attrs": str(len(names))}
        return cls(
            header, _ids(labels), _ids(names), model.transition_features_, model.state_features_
        )

    def lines(self) -> Iterator[str]:
        """Yield the text that ``crfsuite dump`` prints."""
        sections = {
            "FILEHEADER": (f"{key}: {value}" for key, value in self.header.items()),
            "LABELS": (f"{k:>5}: {label}" for label, k in self.labels.items()),
            "ATTRIBUTES": (f"{k:>5}: {name}" for name, k in self.attributes.items()),
            "TRANSITIONS": (f"(1) {a} --> {b}: {w:f}" for (a, b), w in self.transitions.items()),
            "STATE_FEATURES": (
                f"(0) {name} --> {label}: {w:f}" for (name, label), w in self.state_features.items()
            ),
        }
        for title, rows in sections.items():
            yield f"{title} = {{"
            yield from (f"  {row}" for row in rows)
            yield from ("}", "")


def _ids(names: Sequence[Any]) -> dict[Any, str]:
    return {name: str(k) for k, name in enumerate(names)}
