"""Refusing input that no longer matches the training input."""

import numpy as np

from skseq._export.runtime._basics import FALSE, MEMBER, NUMBER, STRING, TRUE, Settings
from skseq._export.runtime._batch import Batch, Entries
from skseq._export.runtime._weights import Weights
from skseq.corpus._lost_keys import is_key_lost

_KINDS = {"strings": "a string", "numbers": "a number or bool", "vectors": "a vector"}
_NUMERIC = (NUMBER, TRUE, FALSE)

# If the first so many features are familiar, the input is taken to be.
_N_FIRST_ENTRIES = 500


def check_input(schema: Settings, batch: Batch, entries: Entries, weights: Weights) -> None:
    """Refuse input that has lost a key, holds another type under one, or is nearly all new."""
    for key, kind in schema["kinds"].items():
        counts = schema["counts"][key]
        if key in batch.vectors and not counts["vectors"]:
            raise _type_error(batch.locate(batch.vectors[key][0][0]), key, kind, "vectors")
        if (key, NUMBER) in batch.groups and not counts["numbers"]:
            raise _type_error(batch.locate(batch.groups[key, NUMBER][0][0]), key, kind, "numbers")
        if not _has_key(batch, entries, key, kind):
            _check_absent_key(schema, batch, key)
    for key in schema["complete_keys"]:
        _check_complete_key(batch, key, schema["kinds"][key])
    common = schema["common_features"]
    if common and len(batch.tokens) >= common["min_tokens"] and not weights.is_empty:
        _check_features(common, batch, entries, weights)


def _has_key(batch: Batch, entries: Entries, key: str, kind: str) -> bool:
    """Say whether some token has this kind of value. The name "w:fox" is a string under "w"."""
    if kind == "vectors":
        return key in batch.vectors
    if kind == "numbers":
        return any((key, mark) in batch.groups for mark in _NUMERIC) or key in entries.names
    return (key, STRING) in batch.groups or any(n.startswith(f"{key}:") for n in entries.names)


def _check_absent_key(schema: Settings, batch: Batch, key: str) -> None:
    counts, groups = schema["counts"][key], batch.groups
    has_kind = {
        "strings": any(
            (name == key and mark in (STRING, MEMBER))
            or (mark == TRUE and name.startswith(f"{key}:"))
            for name, mark in groups
        ),
        "numbers": (key, TRUE) in groups or any(groups.get((key, NUMBER), ([], [], []))[2]),
    }
    for kind, is_present in has_kind.items():
        if is_present and not counts[kind]:
            raise _type_error("X", key, schema["kinds"][key], kind)
    totals = schema["n_tokens"], schema["n_sequences"]
    if is_key_lost(np.array(batch.offsets), *totals, counts["tokens"], counts["sequences"]):
        raise ValueError(
            f"X: no token has the key {key!r}, which all or nearly all training tokens had. "
            "Give X the same features as in fit"
        )


def _check_complete_key(batch: Batch, key: str, kind: str) -> None:
    """Require on each token a real number or vector that every training token had."""
    if kind == "vectors":
        tokens = set(batch.vectors.get(key, ([], []))[0])
    else:
        tokens = {t for mark in _NUMERIC for t in batch.groups.get((key, mark), ([], [], []))[0]}
    if len(tokens) < len(batch.tokens):
        token = min(set(range(len(batch.tokens))) - tokens)
        raise ValueError(
            f"{batch.locate(token)}: the key {key!r} needs {_KINDS[kind]}, as every training "
            "token had. Give it a value, such as 0 or the training mean"
        )


def _check_features(common: Settings, batch: Batch, entries: Entries, weights: Weights) -> None:
    """Refuse a batch with hardly any feature that was common in training or has a weight."""
    is_constant = common["is_constant"]
    by_token = entries.tokens.argsort(kind="stable")
    for sample in (by_token[:_N_FIRST_ENTRIES], by_token):
        non_zero = sample[entries.values[sample] != 0].tolist()
        varying = [k for k in non_zero if not is_constant.get(entries.names[k])]
        names = [entries.names[k] for k in varying]
        n_common = sum(name in is_constant for name in names)
        if n_common > common["min_share"] * common["usual_share"] * len(names):
            return
    if len(np.unique(entries.tokens[varying])) < common["min_tokens"]:
        return
    is_known = weights.find(names) >= 0
    n_vectors = {key: len(tokens) for key, (tokens, _) in batch.vectors.items()}
    n_known = is_known.sum() + sum(n_vectors.get(key, 0) for key in weights.matrices)
    share = n_known / (len(names) + sum(n_vectors.values()))
    if share < common["min_share"]:
        raise ValueError(
            f"the model knows only {share:.1%} of the features in X, not counting constant ones "
            f"such as a bias. For example, {names[is_known.argmin()]!r} is new. Make the features "
            "in the same way as in fit"
        )


def _type_error(place: str, key: str, expected: str, given: str) -> TypeError:
    return TypeError(
        f"{place}, key {key!r}: expected {_KINDS[expected]}, as in training, "
        f"got {_KINDS[given]}. Give it the same type as in fit"
    )
