"""A CRF's training data as Dask bags."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from skseq._jit import Array
from skseq.corpus import Candidates, Corpus
from skseq.learn import Workers, shards_of
from skseq.linear import Edges, Examples, Layout, Task
from skseq.tagging._training import TrainingSet, agree, class_costs, class_counts, read_examples


def task_on_bags(tagger: Any, X: Any, y: Any, sample_weight: Any) -> tuple[TrainingSet, Task]:
    """Give a task whose examples lie on the workers. Its own is an empty one, of mean weight."""
    read = shards_of(partial(read_examples, is_part=True), X=X, y=y, sample_weight=sample_weight)
    shards, classes, (allowed, scheme, tally) = agree(read, tagger.constraints)
    blank = clone(tagger).set_params(min_count=1)
    n_sequences, total, counts, edges = shards.total(_survey, blank, allowed)
    layout = shards.total(_layout, blank, edges).common(tagger.min_count, tagger._edge_keys())
    costs = class_costs(tagger.class_weight, classes, lambda: counts)

    labels = Candidates(
        classes, np.zeros(0, np.int32), np.zeros(1, np.int64), np.zeros(2, np.int64)
    )
    examples = Examples(Corpus.from_dicts([[]]), labels, np.array([total / n_sequences]))
    tasks = shards.map(Task, layout, edges, costs, Workers())
    return TrainingSet(examples, allowed, scheme, tally), Task(
        examples, layout, edges, costs, Workers(), tasks
    )


def _survey(examples: Examples, tagger: Any, allowed: Array) -> tuple[Any, ...]:
    _, y, weights = examples
    edges = tagger._choose_edges(y, allowed, None)
    return np.count_nonzero(weights), weights.sum(), class_counts(y, weights), edges


def _layout(examples: Examples, tagger: Any, edges: Edges) -> Layout | None:
    return (
        tagger._layout(examples, edges, is_stream=True).detached()
        if examples.corpus.n_tokens
        else None
    )
