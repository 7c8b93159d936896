"""What a learner is given."""

from typing import NamedTuple

import numpy as np

from skseq._jit import Array
from skseq.corpus import Candidates, Corpus, take_runs, take_tokens
from skseq.learn import Shards, Workers
from skseq.linear._edges import Edges
from skseq.linear._layout import Layout
from skseq.linear._pattern import Ledger


class Examples(NamedTuple):
    """Sequences, what is known of their labels, and a weight for each."""

    corpus: Corpus
    y: Candidates
    sample_weight: Array

    def take(self, sequences: Array) -> "Examples":
        """Select sequences by index."""
        tokens = take_runs(self.corpus.offsets, sequences)
        corpus = take_tokens(self.corpus, *tokens)
        return Examples(corpus, self.y.take(*tokens), self.sample_weight[sequences])

    def mean_weight(self) -> float:
        """Average the weights that are not zero."""
        return float(np.sum(self.sample_weight / np.count_nonzero(self.sample_weight)))


class Task(NamedTuple):
    """Examples, and the weights to learn from them: those of `layout`, then those of `edges`.

    Missing a token's certain label c adds ``costs[c]`` to a labelling's score in training. `shards`
    holds tasks with more examples, on a cluster.
    """

    examples: Examples
    layout: Layout
    edges: Edges
    costs: Array
    workers: Workers
    shards: Shards | None = None

    def in_units(self, unit: float) -> "Task":
        """Divide the sample weights."""
        examples = self.examples._replace(sample_weight=self.examples.sample_weight / unit)
        return self._replace(
            examples=examples, shards=self.shards and self.shards.map(Task.in_units, unit)
        )

    def units(self) -> Array:
        """Give the factor from each place in an optimiser's vector to its weight."""
        return np.append(self.layout.units(), np.ones(self.edges.size))

    def usual_values(self, reach: float) -> Array:
        """Give the usual value that multiplies each place in that vector, but at least `reach`."""
        return np.append(np.maximum(self.layout.usual_values(), reach), np.ones(self.edges.size))

    def small_values(self) -> Array:
        """Give, for each place in that vector, the unit of `Layout.crowd` that suits it."""
        return np.repeat([self.layout.crowd()[1], 1], [self.layout.size, self.edges.size])

    def resume(self, ledger: Ledger | None, n_rows: int) -> Array:
        """Lay out an earlier fit's rows for this task; zeros if there was none."""
        if ledger is None:
            return np.zeros((n_rows, self.layout.size + self.edges.size))
        return ledger.rows_for(self.examples.y.classes, self.layout.pattern, self.edges, n_rows)

    def ledger(self, rows: Array, unit: float, n_steps: int = 0) -> Ledger:
        """Keep rows for a later fit."""
        model = self.examples.y.classes, self.layout.pattern, self.edges
        return Ledger(*model, rows, self.layout.sizes, unit, n_steps)
