"""Converts the objects of a format 1 file, as skseq 0.1.0 wrote them, to format 2.

Format 1 stored each object's private attributes, and inner classes such as ``linear.Weights``.
This package is the only code that knows those fields. It is frozen: it turns data into data and
uses nothing else of skseq, so no change to the library needs a change here. A later format gets a
converter of its own, which starts from format 2.

Nothing is checked here. The classes check the converted state, as they do any other.
"""

from skseq.io._saving.format1 import (
    crfsuite,
    emissions,
    features,
    hmm,
    linear,
    networks,
    neural,
    nlp,
    rows,
)
from skseq.io._saving.values import StoredObject

# Each takes an old object, and gives its new state, or None if it was not fitted.
_CONVERTERS = {
    **crfsuite.CONVERTERS,
    **emissions.CONVERTERS,
    **features.CONVERTERS,
    **hmm.CONVERTERS,
    **linear.CONVERTERS,
    **networks.CONVERTERS,
    **neural.CONVERTERS,
    **nlp.CONVERTERS,
    **rows.CONVERTERS,
}

# Parameters that came later, with the value that keeps an old model as it was.
_LATER_PARAMETERS = {
    "skseq.CRF": {"scale": None},
    "skseq.MEMM": {"scale": None},
    "skseq.StructuredPerceptron": {"scale": None},
}


def upgrade(objects: list[StoredObject]) -> None:
    """Give each public object its new state, in place. Nothing then refers to the inner ones."""
    # A converter may read the old fields of the objects that it holds, so none changes until last.
    states = {
        old: _CONVERTERS[old.class_name](old) for old in objects if old.class_name in _CONVERTERS
    }
    for stored in objects:
        stored.output = dict((stored.state or {}).get("_sklearn_output_config", {}))
        stored.parameters |= _LATER_PARAMETERS.get(stored.class_name, {})
        stored.state = states.get(stored)
