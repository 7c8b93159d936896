"""Inference that holds only one segment of a long sequence's scores at a time, and filtering."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import logsumexp

from skseq._jit import Array, as_input, kernel, padded
from skseq._jit.products import multiply_row
from skseq._jit.vector import exp, lanes, load, store
from skseq.chain._chain import Chain
from skseq.chain._local_softmax import softmax
from skseq.chain._results import NoPathError, check_offsets, check_scores, require_paths


class CheckpointedChain:
    """Whole sequences in one segment, or one sequence in several. ``score(i)`` scores segment i.

    A first pass keeps the forward message between segments. Each segment is then an ordinary
    chain, which starts from that message and stops as the segment after it requires.
    """

    def __init__(
        self, chain: Chain, score: Callable[[int], Array], n_segments: int, offsets: Array
    ) -> None:
        self._chain, self._score, self._n_segments = chain, score, n_segments
        self._offsets = offsets if n_segments == 1 else None

    def log_z(self) -> Array:
        """Give each sequence's log Z."""
        if self._n_segments == 1:
            return self._chain.forward_backward(self._score(0), self._offsets, overwrite=True).log_z
        return self._messages(maximise=False)[0]

    def filter(self) -> Array:
        """Give each label's probability at each token, given the tokens up to it."""
        found = [softmax(logs)[1] for _, logs, _ in self._forward(maximise=False)]
        for filtered in found:  # after an impossible token, all are zero
            offsets, _ = check_offsets(self._offsets, len(filtered))
            if not (possible := filtered.any(axis=1)).all():
                raise NoPathError(int(np.searchsorted(offsets, possible.argmin(), "right")) - 1)
        return np.concatenate(found)

    def smooth(self, weights: Array, use: Callable[[int, Array], None]) -> tuple[Array, Array]:
        """Call `use` with each segment's weighted marginals; give log Z and the counts of steps."""
        chain, n = self._chain, self._chain.n_labels
        if self._offsets is not None:
            found = chain.forward_backward(self._score(0), self._offsets, weights, True, True)
            require_paths(found.marginals, self._offsets)
            counts = chain.count_transitions(found, self._offsets)
            use(0, found.marginals[:, :n])
            return found.log_z, counts
        log_z, starts, lasts = self._messages(maximise=False)
        if log_z[0] == -np.inf:
            raise NoPathError(0)
        stop, counts = chain.stop, np.zeros((n + 1, n + 1))
        for i in reversed(range(self._n_segments)):
            own = Chain(chain.transitions, starts[i], stop)
            found = own.forward_backward(self._score(i), None, weights, True, True)
            steps = own.count_transitions(found, np.array([0, len(found.marginals)]))
            steps[:, n] *= i == self._n_segments - 1
            if i:  # the step into this segment, and from it the marginals of the token before
                before = softmax(chain.transitions.T + lasts[i - 1])[1]
                joint = (before * steps[n, :n, None]).T
                steps[:n, :n], steps[n] = steps[:n, :n] + joint, 0
                stop, seen = np.full(n, -np.inf), joint.any(axis=1)
                stop[seen] = np.log(joint.sum(axis=1)[seen]) - lasts[i - 1][seen]
            counts += steps
            use(i, found.marginals[:, :n])
        return log_z, counts

    def viterbi(self, use: Callable[[int, Array, Array], None] = lambda *_: None) -> Array:
        """Give the best paths, and call `use` with each segment's scores and path."""
        chain = self._chain
        paths: list[Array] = []
        starts = self._messages(maximise=True)[1] if self._offsets is None else []
        for i in reversed(range(self._n_segments)):
            if starts:
                stop = self._chain.transitions[:, paths[-1][0]] if paths else self._chain.stop
                chain = Chain(self._chain.transitions, starts[i], stop)
            scores = self._score(i)
            paths.append(chain.viterbi(scores, self._offsets))
            use(i, scores, paths[-1])
        return np.concatenate(paths[::-1])

    def _messages(self, maximise: bool) -> tuple[Array, list[Array], list[Array]]:
        """Give log Z, and for each segment its start scores and its last token's forward scores."""
        starts, lasts, log_z = [], [], np.zeros(1)
        for start, logs, removed in self._forward(maximise):
            starts.append(start)
            lasts.append(logs[-1].copy())
            log_z += removed
        return log_z + logsumexp(lasts[-1] + self._chain.stop), starts, lasts

    def _forward(self, maximise: bool) -> Iterator[tuple[Array, Array, float]]:
        """Yield each segment's start scores, its forward scores, and what was taken off those."""
        chain, start = self._chain, self._chain.start
        peak = max(chain.transitions.max(), -1e300)
        forth = padded(np.exp(chain.transitions - peak), np.float64, 0)
        for i in range(self._n_segments):
            scores = as_input(self._score(i), np.float64)
            if scores.ndim != 2 or scores.shape[1] < chain.n_labels:
                raise ValueError(f"scores must have {chain.n_labels} columns, got {scores.shape}")
            check_scores("scores", scores)
            offsets, _ = check_offsets(self._offsets, len(scores))
            logs = np.empty((len(scores), chain.n_labels))
            tables = (as_input(start, np.float64), chain.transitions, forth, peak)
            yield start, logs, _forward(scores, offsets, *tables, maximise, logs)
            if i + 1 < self._n_segments:
                arriving = logs[-1, :, None] + chain.transitions
                start = arriving.max(axis=0) if maximise else logsumexp(arriving, axis=0)


@kernel
def _forward(
    scores: Array,
    offsets: Array,
    start: Array,
    transitions: Array,
    forth: Array,
    peak: float,
    maximise: bool,
    logs: Array,
) -> float:
    """Fill `logs` with log alpha less each token's largest, and give the sum of those.

    `forth` is ``exp(transitions - peak)``. It serves wherever its product is far from underflow.
    """
    n, removed, rows = len(start), 0.0, np.full((3, forth.shape[1]), -np.inf)
    for s in range(len(offsets) - 1):
        for t in range(offsets[s], offsets[s + 1]):
            if t > offsets[s] and not maximise:
                for j in range(0, rows.shape[1], lanes(rows)):
                    store(rows, 1, j, exp(load(rows, 0, j)))
                multiply_row(rows, np.int64(1), forth, rows, np.int64(2))
            top = -np.inf
            for j in range(n):
                if t == offsets[s]:
                    value = start[j]
                elif not maximise and rows[2, j] > 1e-250:
                    value = math.log(rows[2, j]) + peak
                else:
                    value, mass = -np.inf, 0.0
                    for i in range(n):
                        value = max(value, rows[0, i] + transitions[i, j])
                    for i in range(0 if maximise or value == -np.inf else n):
                        mass += math.exp(rows[0, i] + transitions[i, j] - value)
                    value += math.log(max(mass, 1.0))
                logs[t, j] = value + scores[t, j]
                top = max(top, logs[t, j])
            removed += top
            for j in range(n):
                rows[0, j] = logs[t, j] = logs[t, j] - top if top > -np.inf else top
    return removed
