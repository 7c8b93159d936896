"""Inference that holds only one segment of a long sequence's scores at a time, and filtering."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from skseq._jit import Array, as_input, kernel, padded, padded_width
from skseq._jit.products import multiply_row
from skseq._jit.vector import exp, lanes, load, store
from skseq.chain._base import NoPathError, check_offsets, check_scores
from skseq.chain._chain import Chain
from skseq.chain._lattice import Lattice
from skseq.chain._local_softmax import softmax
from skseq.chain._scored import ScoredSequences, ScoreFunction, Summary, possible_gains

# A sequence with more scores than this is long, and is cut into segments of about so many scores.
LONG_CELLS = 1 << 23
SEGMENT_CELLS = 1 << 20


def is_long(lengths: Array, n_labels: int) -> Array:
    """Mark the sequences that have too many scores to hold at once."""
    return lengths * padded_width(n_labels, np.float64) > LONG_CELLS


class _Checkpoint(NamedTuple):
    """A segment's start scores, and the forward scores of its last token."""

    start: Array
    last_log_alpha: Array


class _SegmentPosterior(NamedTuple):
    """A segment's range, its chain given all other segments, its marginals and its counts."""

    low: int
    high: int
    chain: Chain
    marginals: Array
    transition_counts: Array


class CheckpointedChain(ScoredSequences):
    """One long sequence under a `Chain`. `score` must take any range of its tokens.

    A first pass keeps the forward message between segments. Each segment is then an ordinary
    chain, which starts from that message and stops as the segment after it requires.
    """

    chain: Chain

    def __init__(self, chain: Chain, score: ScoreFunction, offsets: Array) -> None:
        super().__init__(chain, score, offsets)
        size = max(SEGMENT_CELLS // chain.width, 1)
        self._segments = [(t, min(t + size, self.high)) for t in range(self.low, self.high, size)]

    def segment_scores(self) -> Iterator[Array]:
        """Yield the scores of each segment, first to last."""
        return (self._score(low, high) for low, high in self._segments)

    def log_z(self) -> Array:
        """Give log Z, in an array of length 1."""
        log_z, _ = self._checkpoints(maximise=False)
        return log_z

    def marginals(self, reduce_columns: Callable[[Array], Array]) -> Array:
        """Give the tokens' marginals, after passing each segment's through `reduce_columns`."""
        _, _, parts = self.expectations(np.ones(1), lambda low, high, part: reduce_columns(part))
        return np.concatenate(parts)

    def expectations(
        self, weights: Array, summarise: Callable[[int, int, Array], Summary]
    ) -> tuple[Array, Array, list[Summary]]:
        """Give log Z, the transition counts, and each segment's summary."""
        log_z, checkpoints = self._checkpoints(maximise=False)
        counts, summaries = np.zeros((self.chain.n_labels + 1,) * 2), []
        for segment in self._backward_pass(log_z, checkpoints, weights):
            counts += segment.transition_counts
            summaries.append(summarise(segment.low, segment.high, segment.marginals))
        return log_z, counts, summaries[::-1]

    def _max_gain_path_in_support(self, gains_of: Callable[[Array], Array]) -> Array:
        # With each segment's start and stop scores, its marginals can be computed again at need.
        log_z, checkpoints = self._checkpoints(maximise=False)
        ends = {
            segment.low: (segment.chain.start, segment.chain.stop)
            for segment in self._backward_pass(log_z, checkpoints, np.ones(1))
        }

        def gains(low: int, high: int) -> Array:
            chain = Chain(self.chain.transitions, *ends[low])
            return possible_gains(
                chain, self._score(low, high), np.array([0, high - low]), gains_of
            )

        return CheckpointedChain(self.chain.support, gains, self.offsets + self.low).viterbi()

    def _backward_pass(
        self, log_z: Array, checkpoints: list[_Checkpoint], weights: Array
    ) -> Iterator[_SegmentPosterior]:
        """Yield each segment's posterior, last to first, given the result of the forward pass."""
        if log_z[0] == -np.inf:
            raise NoPathError(0)
        transitions, stop, n = self.chain.transitions, self.chain.stop, self.chain.n_labels
        for i, (low, high) in reversed(list(enumerate(self._segments))):
            chain = Chain(transitions, checkpoints[i].start, stop)
            posterior = chain.forward_backward(
                self._score(low, high), None, weights, count_pairs=True, overwrite=True
            )
            counts = chain.count_transitions(posterior, np.array([0, high - low]))
            if high < self.high:  # the sequence does not stop here
                counts[:, n] = 0
            if i > 0:  # the segment's start is really a transition from the token before
                log_alpha = checkpoints[i - 1].last_log_alpha
                _, previous_given_first = softmax(transitions.T + log_alpha)
                pair_marginals = (previous_given_first * counts[n, :n, None]).T
                counts[:n, :n] += pair_marginals
                counts[n] = 0
                # These stop scores give that token the marginals that it must have.
                stop = np.full(n, -np.inf)
                possible = pair_marginals.any(axis=1)
                stop[possible] = np.log(pair_marginals.sum(axis=1)[possible]) - log_alpha[possible]
            yield _SegmentPosterior(low, high, chain, posterior.marginals[:, :n], counts)

    def viterbi(self, use_path: Callable[[int, int, Array, Array], None] | None = None) -> Array:
        """Give the best path. `use_path` sees the last segment first."""
        transitions, stop = self.chain.transitions, self.chain.stop
        _, checkpoints = self._checkpoints(maximise=True)
        paths = []
        for i, (low, high) in reversed(list(enumerate(self._segments))):
            scores = self._score(low, high)
            path = Chain(transitions, checkpoints[i].start, stop).viterbi(scores)
            if use_path:
                use_path(low, high, scores, path)
            paths.append(path)
            stop = transitions[:, path[0]]
        return np.concatenate(paths[::-1])

    def _checkpoints(self, maximise: bool) -> tuple[Array, list[_Checkpoint]]:
        """Run the forward pass, with sums or maxima. Give log Z and each segment's checkpoint."""
        checkpoints, log_z = [], np.zeros(1)
        for segment in _forward_pass(self.chain, self.segment_scores(), None, maximise):
            checkpoints.append(_Checkpoint(segment.start, segment.log_alpha[-1].copy()))
            log_z += segment.log_scale
        return log_z + logsumexp(checkpoints[-1].last_log_alpha + self.chain.stop), checkpoints


def forward_filter(chain: Chain | Lattice, sequences: ScoredSequences) -> Array:
    """Give each label's probability at each token, given only the tokens up to it."""
    if isinstance(chain, Lattice):
        return chain.filter(sequences.scores(), sequences.offsets)
    offsets = sequences.offsets if len(sequences.offsets) > 2 else None
    parts = []
    for segment in _forward_pass(chain, sequences.segment_scores(), offsets, maximise=False):
        _, probabilities = softmax(segment.log_alpha)
        parts.append(probabilities)
    filtered = np.concatenate(parts)
    possible = filtered.any(axis=1)  # from an impossible token on, all are zero
    if not possible.all():
        raise NoPathError(int(np.searchsorted(sequences.offsets, possible.argmin(), "right")) - 1)
    return filtered


class _ForwardSegment(NamedTuple):
    """A segment's start scores, its forward scores, and the sum of what was taken off those."""

    start: Array
    log_alpha: Array
    log_scale: float


def _forward_pass(
    chain: Chain, segments: Iterable[Array], offsets: Array | None, maximise: bool
) -> Iterator[_ForwardSegment]:
    """Go through the segments of one sequence, or with `offsets` one segment of several."""
    peak = max(chain.transitions.max(), -1e300)
    exp_trans = padded(np.exp(chain.transitions - peak), np.float64, 0)
    start, log_alpha = chain.start, None
    for segment in segments:
        if log_alpha is not None:
            arriving = log_alpha[-1, :, None] + chain.transitions
            start = arriving.max(axis=0) if maximise else logsumexp(arriving, axis=0)
        scores = as_input(segment, np.float64)
        if scores.ndim != 2 or scores.shape[1] < chain.n_labels:
            raise ValueError(f"scores must have {chain.n_labels} columns, got {scores.shape}")
        check_scores("scores", scores)
        bounds, _ = check_offsets(offsets, len(scores))
        start = as_input(start, np.float64)
        log_alpha = np.empty((len(scores), chain.n_labels))
        log_scale = _forward(
            scores, bounds, start, chain.transitions, exp_trans, peak, maximise, log_alpha
        )
        yield _ForwardSegment(start, log_alpha, log_scale)


# The working rows of `_forward`: the last token's log alpha, its alpha, and alpha @ exp_trans.
_LOG_ALPHA, _ALPHA, _PRODUCT = range(3)


@kernel
def _forward(
    scores: Array,
    offsets: Array,
    start: Array,
    transitions: Array,
    exp_trans: Array,
    peak: float,
    maximise: bool,
    log_alpha: Array,
) -> float:
    """Fill `log_alpha`, less each token's largest value, and give the sum of those values.

    `exp_trans` is ``exp(transitions - peak)``. It is used where its product is far from underflow.
    """
    n, log_scale = len(start), 0.0
    rows = np.full((3, exp_trans.shape[1]), -np.inf)
    for s in range(len(offsets) - 1):
        for t in range(offsets[s], offsets[s + 1]):
            if t > offsets[s] and not maximise:
                for j in range(0, rows.shape[1], lanes(rows)):
                    store(rows, _ALPHA, j, exp(load(rows, _LOG_ALPHA, j)))
                multiply_row(rows, np.int64(_ALPHA), exp_trans, rows, np.int64(_PRODUCT))
            top = -np.inf
            for j in range(n):
                if t == offsets[s]:
                    value = start[j]
                elif not maximise and rows[_PRODUCT, j] > 1e-250:
                    value = math.log(rows[_PRODUCT, j]) + peak
                else:
                    value = -np.inf
                    for i in range(n):
                        value = max(value, rows[_LOG_ALPHA, i] + transitions[i, j])
                    if not maximise and value > -np.inf:
                        mass = 0.0
                        for i in range(n):
                            mass += math.exp(rows[_LOG_ALPHA, i] + transitions[i, j] - value)
                        value += math.log(max(mass, 1.0))
                log_alpha[t, j] = value + scores[t, j]
                top = max(top, log_alpha[t, j])
            log_scale += top
            for j in range(n):
                log_alpha[t, j] = log_alpha[t, j] - top if top > -np.inf else top
                rows[_LOG_ALPHA, j] = log_alpha[t, j]
    return log_scale
