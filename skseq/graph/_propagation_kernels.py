"""The message updates of loopy belief propagation, in logarithms.

An *edge* joins a factor to one of its variables, and holds the factor's message. A state's belief
is kept as the sum of its finite messages and the count of those that are -inf. So the message from
a variable to a factor is its belief with that factor's message taken out again.
"""

import math
from typing import NamedTuple

import numpy as np

from skseq._jit import Array, inline, kernel

# Loops can drive a message toward zero without end, which would swamp the sums of logarithms.
_MIN_LOG_MESSAGE = -1e6


class BipartiteArrays(NamedTuple):
    """A factor graph.

    Attributes
    ----------
    edge_offsets : ndarray of shape (n_factors + 1,)
        Each factor's range of edges.
    first_states : ndarray of shape (n_edges,)
        Where the states of each edge's variable start, among those of all variables.
    message_offsets : ndarray of shape (n_edges + 1,)
    table_offsets : ndarray of shape (n_factors + 1,)
    log_tables : ndarray
    """

    edge_offsets: Array
    first_states: Array
    message_offsets: Array
    table_offsets: Array
    log_tables: Array


class MessageState(NamedTuple):
    """The messages from factors; and for each state, their finite sum and how many are -inf."""

    messages: Array
    totals: Array
    n_zeros: Array


@kernel
def gather_messages(f: int, graph: BipartiteArrays, state: MessageState, incoming: Array) -> None:
    """Write the messages from factor f's variables end to end, in `incoming`."""
    edge_offsets, first_states, message_offsets, _, _ = graph
    messages, totals, n_zeros = state
    base = message_offsets[edge_offsets[f]]
    for edge in range(edge_offsets[f], edge_offsets[f + 1]):
        for i in range(message_offsets[edge], message_offsets[edge + 1]):
            s = first_states[edge] + i - message_offsets[edge]
            is_zero = messages[i] == -np.inf
            others = totals[s] if is_zero else totals[s] - messages[i]
            incoming[i - base] = -np.inf if n_zeros[s] > is_zero else others


@kernel
def store_messages(
    f: int, graph: BipartiteArrays, state: MessageState, outgoing: Array, damping: float
) -> float:
    """Damp and store factor f's messages, each with a maximum of 0. Give the largest change.

    A tiny value counts by its relative change if other messages make its state likely.
    """
    edge_offsets, first_states, message_offsets, _, _ = graph
    messages, totals, n_zeros = state
    base = message_offsets[edge_offsets[f]]
    change = 0.0
    for edge in range(edge_offsets[f], edge_offsets[f + 1]):
        max_message = max_belief = -np.inf
        for i in range(message_offsets[edge], message_offsets[edge + 1]):
            s = first_states[edge] + i - message_offsets[edge]
            if not n_zeros[s]:
                max_belief = max(max_belief, totals[s])
            if damping and messages[i] > -np.inf:
                outgoing[i - base] = (1 - damping) * outgoing[i - base] + damping * messages[i]
            max_message = max(max_message, outgoing[i - base])
        for i in range(message_offsets[edge], message_offsets[edge + 1]):
            s = first_states[edge] + i - message_offsets[edge]
            old, new = messages[i], outgoing[i - base]
            if new > -np.inf:
                new = max(new - max_message, _MIN_LOG_MESSAGE)
            if not n_zeros[s]:
                change = max(change, min(abs(new - old), 1) * math.exp(totals[s] - max_belief))
            change = max(change, abs(math.exp(new) - math.exp(old)))
            totals[s] += (new if new > -np.inf else 0.0) - (old if old > -np.inf else 0.0)
            n_zeros[s] += np.int64(new == -np.inf) - np.int64(old == -np.inf)
            messages[i] = new
    return change


@inline
def _reduce_table(
    log_table: Array, offsets: Array, incoming: Array, maxima: Array, sums: Array, cursor: Array
) -> None:
    """Make one of the two passes of a log-sum-exp, for all of a factor's messages at once.

    A cell's term for a variable is its value plus the other variables' `incoming` messages. If
    `sums` is empty this finds each state's `maxima`, and otherwise it adds exp(term - maximum) to
    `sums`. `cursor` is scratch space for the current cell's index into each message.
    """
    n_variables = len(offsets) - 1
    for i in range(n_variables):
        cursor[i] = offsets[i] - offsets[0]
    for value in log_table:
        n_zeros = 0
        for i in range(n_variables):
            n_zeros += incoming[cursor[i]] == -np.inf
            value += incoming[cursor[i]] if incoming[cursor[i]] > -np.inf else 0.0
        if value > -np.inf:
            for i in range(n_variables):
                is_zero = incoming[cursor[i]] == -np.inf
                if n_zeros == is_zero:  # no other variable rules this cell out
                    term = value if is_zero else value - incoming[cursor[i]]
                    if len(sums):
                        sums[cursor[i]] += math.exp(term - maxima[cursor[i]])
                    else:
                        maxima[cursor[i]] = max(maxima[cursor[i]], term)
        for i in range(n_variables - 1, -1, -1):  # on to the next cell, in C order
            cursor[i] += 1
            if cursor[i] < offsets[i + 1] - offsets[0]:
                break
            cursor[i] = offsets[i] - offsets[0]


@kernel
def update_tables(
    order: Array, graph: BipartiteArrays, state: MessageState, maximise: bool, damping: float
) -> float:
    """Update the messages of some factors that are tables, in order. Give the largest change."""
    edge_offsets, _, message_offsets, table_offsets, log_tables = graph
    change = 0.0
    for f in order:
        offsets = message_offsets[edge_offsets[f] : edge_offsets[f + 1] + 1]
        log_table = log_tables[table_offsets[f] : table_offsets[f + 1]]
        buffers = np.zeros((3, offsets[-1] - offsets[0]))
        incoming, outgoing, sums = buffers[0], buffers[1], buffers[2]
        cursor = np.empty(len(offsets), np.int64)
        for i in range(len(outgoing)):
            outgoing[i] = -np.inf
        gather_messages(f, graph, state, incoming)
        _reduce_table(log_table, offsets, incoming, outgoing, sums[:0], cursor)
        if not maximise:
            _reduce_table(log_table, offsets, incoming, outgoing, sums, cursor)
            for i in range(len(outgoing)):
                outgoing[i] += math.log(sums[i])
        change = max(change, store_messages(f, graph, state, outgoing, damping))
    return change
