"""Names for the types of the arguments that many estimators share."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any, TypeAlias

from numpy.random import RandomState

# The label of a token. Those of one data set are all strings or all integers.
Label: TypeAlias = str | int

# `X` of a sequence model: a Corpus, a Dask bag, or sequences of tokens, words or observations.
SequencesLike: TypeAlias = Iterable[Iterable[object]]

# `y` of a tagger: at each token a label, a set of possible labels, or None for unknown.
LabelsLike: TypeAlias = Iterable[Iterable[object]]

# `X` of a one-row estimator: an array, a sparse matrix, a pandas or polars DataFrame, or a list
# of rows or of feature dicts. These share no interface, so nothing narrower can be checked.
TableLike: TypeAlias = Any

# A checked 2-D array or CSR matrix. scipy ships no types.
Matrix: TypeAlias = Any

RandomStateLike: TypeAlias = int | RandomState | None

# "balanced", or a weight for some of the classes.
ClassWeightLike: TypeAlias = str | Mapping[Any, float] | None

# What each integer tag stands for: names in order, or a dict such as Hugging Face's id2label.
LabelNamesLike: TypeAlias = Collection[str] | Mapping[Any, str] | None

# "auto", the name of a tag scheme, or the allowed (label, next label) pairs.
ConstraintsLike: TypeAlias = str | Iterable[Iterable[Hashable]] | None

# A number of folds, a splitter of scikit-learn's, or the (train, test) indices of each fold.
CrossValidatorLike: TypeAlias = Any
