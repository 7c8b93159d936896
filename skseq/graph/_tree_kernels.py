"""Message passing on a junction tree (Jensen, Lauritzen and Olesen 1990).

All cliques' tables lie in one array. Every small table lies in the `pool`, and has a *link* to one
clique: first the factors, then each variable's evidence, then each clique's message to its parent.
A link finds a cell's place in its small table as ``maps[outer + o] + maps[inner + i]``.

A small table is scaled to a largest value of 1, and its *depth* is minus the log of its least value
above zero. A clique multiplies them as they are if their depths sum to less than `DEEP`, so nothing
can underflow. Otherwise it adds logarithms, and a message that deep stays in logarithms. On the way
back down everything is a probability, and underflow does no harm.
"""

import math

import numpy as np

from skseq._jit import Array, inline, kernel

DEEP = 650.0

# Columns of the links, and of the cliques.
CLIQUE, START, SIZE, _KIND, _N_INNER, _INNER, _OUTER = range(7)
TABLE, CELLS, SHARED, FIRST, LAST = range(5)

_MAPPED, _CONSTANT, _CONTIGUOUS = range(3)
_ONE = np.uint64(1)


@inline
def _fill_map(sizes: Array, strides: Array, maps: Array, at: int) -> int:
    """Write the place of each cell over some axes, and give their number."""
    maps[at], n = 0, 1
    for axis in range(len(sizes) - 1, -1, -1):
        for state in range(1, sizes[axis]):
            for i in range(n):
                maps[at + state * n + i] = maps[at + i] + state * strides[axis]
        n *= sizes[axis]
    return n


@kernel
def map_links(
    sizes: Array,
    members: Array,
    member_ends: Array,
    scopes: Array,
    scope_ends: Array,
    links: Array,
    maps: Array,
) -> int:
    """Complete the links, and give the length of their maps, which are written if there is room."""
    stride_of, used = np.zeros(len(sizes), np.int64), 0
    for k in range(len(links)):
        clique, stride = links[k, CLIQUE], 1
        for i in range(scope_ends[k + 1] - 1, scope_ends[k] - 1, -1):
            stride_of[scopes[i]], stride = stride, stride * sizes[scopes[i]]
        axes = members[member_ends[clique] : member_ends[clique + 1]]
        own, strides = np.empty(len(axes), np.int64), np.empty(len(axes), np.int64)
        n_cells = 1
        for a in range(len(axes)):
            own[a], strides[a], n_cells = (
                sizes[axes[a]],
                stride_of[axes[a]],
                n_cells * sizes[axes[a]],
            )
        for i in range(scope_ends[k], scope_ends[k + 1]):
            stride_of[scopes[i]] = 0
        # The last axes need no map if the small table has none of them, or has them in order.
        kind, cut, n_inner = _CONSTANT if strides[-1] == 0 else _CONTIGUOUS, len(axes), 1
        while cut > 0 and strides[cut - 1] == (0 if kind == _CONSTANT else n_inner):
            cut, n_inner = cut - 1, n_inner * own[cut - 1]
        if n_inner < 16:
            kind = _MAPPED
            while cut > 0 and (n_inner < 128 or n_inner * n_inner < n_cells):
                cut, n_inner = cut - 1, n_inner * own[cut - 1]
        links[k, _KIND], links[k, _N_INNER] = kind, n_inner
        links[k, _OUTER], links[k, _INNER] = used, used + n_cells // n_inner
        if len(maps):
            _fill_map(own[:cut], strides[:cut], maps, links[k, _OUTER])
            if kind == _MAPPED:
                _fill_map(own[cut:], strides[cut:], maps, links[k, _INNER])
        used += n_cells // n_inner + n_inner * (kind == _MAPPED)
    return used


@inline
def _absorb(table: Array, small: Array, links: Array, k: int, maps: Array, in_logs: bool) -> None:
    """Multiply a clique's table by a small one, or add it."""
    n, inner, kind = np.uint64(links[k, _N_INNER]), np.uint64(links[k, _INNER]), links[k, _KIND]
    for o in range(np.uint64(len(table)) // n):
        at, base = o * n, np.uint64(maps[np.uint64(links[k, _OUTER]) + o])
        if in_logs:
            for i in range(n):
                step = maps[inner + i] if kind == _MAPPED else i * np.uint64(kind == _CONTIGUOUS)
                table[at + i] += small[base + np.uint64(step)]
        elif kind == _CONSTANT:
            value = small[base]
            for i in range(n):
                table[at + i] *= value
        elif kind == _CONTIGUOUS:
            for i in range(n):
                table[at + i] *= small[base + i]
        else:
            for i in range(n):
                table[at + i] *= small[base + maps[inner + i]]


@inline
def _project(table: Array, small: Array, links: Array, k: int, maps: Array, weight: float) -> None:
    """Add a clique's weighted table to a small one."""
    n, inner, kind = np.uint64(links[k, _N_INNER]), np.uint64(links[k, _INNER]), links[k, _KIND]
    for o in range(np.uint64(len(table)) // n):
        at, base = o * n, np.uint64(maps[np.uint64(links[k, _OUTER]) + o])
        if kind == _CONSTANT:
            even = odd = 0.0
            for i in range(n >> _ONE):
                even, odd = even + table[at + i + i], odd + table[at + i + i + _ONE]
            small[base] += weight * (even + odd + (table[at + n - _ONE] if n & _ONE else 0.0))
        elif kind == _CONTIGUOUS:
            for i in range(n):
                small[base + i] += weight * table[at + i]
        else:
            for i in range(n):
                small[base + maps[inner + i]] += weight * table[at + i]


@inline
def _settle(small: Array, in_logs: bool) -> tuple[float, float]:
    """Scale a small table; give the log of what was taken out, and its depth."""
    nothing = -np.inf if in_logs else 0.0
    peak, least = nothing, np.inf
    for i in range(len(small)):
        peak, least = max(peak, small[i]), min(least, small[i] if small[i] > nothing else np.inf)
    if peak == nothing:
        return -np.inf, 0.0
    if not in_logs:
        inverse = 1 / peak
        for i in range(len(small)):
            small[i] *= inverse
        return math.log(peak), math.log(peak / least)
    for i in range(len(small)):
        small[i] = small[i] - peak if peak - least >= DEEP else math.exp(small[i] - peak)
    return peak, peak - least


@kernel
def settle_factors(pool: Array, links: Array, depths: Array) -> float:
    """Do that for the first links, whose tables hold logarithms."""
    log_z = 0.0
    for k in range(len(depths)):
        peak, depths[k] = _settle(
            pool[links[k, START] : links[k, START] + links[k, SIZE]], np.bool_(True)
        )
        log_z += peak
    return log_z


@inline
def _fold(table: Array, sums: Array, maximise: bool) -> None:
    """Sum or maximise over a clique's own variables, which are its first axes."""
    n = np.uint64(len(sums))
    for i in range(n):
        sums[i] = table[i]
    for o in range(_ONE, np.uint64(len(table)) // n):
        if maximise:
            for i in range(n):
                sums[i] = max(sums[i], table[o * n + i])
        else:
            for i in range(n):
                sums[i] += table[o * n + i]


@inline
def _send(
    table: Array, message: Array, sums: Array, in_logs: bool, maximise: bool
) -> tuple[float, float]:
    """Leave the table in proportion to P(own | shared), with its `sums`, and set the message."""
    n = len(message)
    if in_logs:
        _fold(table, message, np.bool_(True))
        for at in range(0, len(table), n):
            for i in range(n):
                gap = table[at + i] - message[i]
                table[at + i] = math.exp(gap) if gap > -700 else 0.0
    _fold(table, sums, maximise)
    for i in range(n):
        message[i] = message[i] + math.log(sums[i]) if in_logs else sums[i]
    peak, depth = _settle(message, in_logs)
    return peak, depth if in_logs else min(depth, DEEP - 1)


@inline
def _collect(
    tree: tuple[Array, ...], work: tuple[Array, ...], evidence: Array, maximise: bool
) -> float:
    """Pass messages up to the roots, and give log Z or the best score, less the factors' scales."""
    cliques, links, incoming, maps = tree
    tables, pool, depths, sums, spare = work
    first_message, log_z = len(links) - len(cliques), 0.0
    first_variable = first_message - len(evidence)
    for c in range(len(cliques)):
        table, depth = tables[cliques[c, TABLE] : cliques[c, TABLE] + cliques[c, CELLS]], 0.0
        for i in range(cliques[c, FIRST], cliques[c, LAST]):
            depth += depths[incoming[i]]
        in_logs = depth >= DEEP
        for i in range(len(table)):
            table[i] = 0.0 if in_logs else 1.0
        for i in range(cliques[c, FIRST], cliques[c, LAST]):
            k = incoming[i]
            small = pool[links[k, START] : links[k, START] + links[k, SIZE]]
            if first_variable <= k < first_message:
                if evidence[k - first_variable] < 0:
                    continue
                for state in range(len(small)):
                    small[state] = state == evidence[k - first_variable]
            if in_logs and depths[k] < DEEP:
                for j in range(len(small)):
                    spare[j] = math.log(small[j])
                small = spare[: len(small)]
            _absorb(table, small, links, k, maps, in_logs)
        k = first_message + c
        own = slice(links[k, START], links[k, START] + links[k, SIZE])
        peak, depths[k] = _send(table, pool[own], sums[own], in_logs, maximise)
        log_z += peak
        if log_z == -np.inf:
            break
    return log_z


@inline
def _distribute(tree: tuple[Array, ...], work: tuple[Array, ...]) -> None:
    """Turn every table into its clique's marginal, from the roots down."""
    cliques, links, _, maps = tree
    tables, _, _, sums, spare = work
    for c in range(len(cliques) - 1, -1, -1):
        k = len(links) - len(cliques) + c
        table = tables[cliques[c, TABLE] : cliques[c, TABLE] + cliques[c, CELLS]]
        n, parent, own = np.uint64(links[k, SIZE]), links[k, CLIQUE], sums[links[k, START] :]
        for i in range(n):
            spare[i] = parent == c
        if parent != c:
            above = tables[cliques[parent, TABLE] : cliques[parent, TABLE] + cliques[parent, CELLS]]
            _project(above, spare, links, k, maps, np.float64(1))
        for i in range(n):
            spare[i] = spare[i] / own[i] if own[i] > 0 else 0.0
        for o in range(np.uint64(len(table)) // n):
            for i in range(n):
                table[o * n + i] *= spare[i]


@inline
def _choose(
    tree: tuple[Array, ...], axes: tuple[Array, ...], tables: Array, uniforms: Array, states: Array
) -> None:
    """After `_collect`, set each clique's own variables: at random, or with no uniforms at best."""
    cliques, (sizes, members, ends, n_own) = tree[0], axes
    for c in range(len(cliques) - 1, -1, -1):
        at, step, chosen = 0, cliques[c, SHARED], 0
        for i in range(ends[c] + n_own[c], ends[c + 1]):
            at = at * sizes[members[i]] + states[members[i]]
        at, n, left = at + cliques[c, TABLE], cliques[c, CELLS] // step, 0.0
        for o in range(n if len(uniforms) else 0):
            left += tables[at + o * step] * uniforms[c]
        for o in range(n):
            value = tables[at + o * step]
            if (value > 0 and left >= 0) if len(uniforms) else value > tables[at + chosen * step]:
                chosen, left = o, left - value
        for i in range(ends[c] + n_own[c] - 1, ends[c] - 1, -1):
            chosen, states[members[i]] = chosen // sizes[members[i]], chosen % sizes[members[i]]


@kernel
def infer(
    tree: tuple[Array, ...],
    axes: tuple[Array, ...],
    work: tuple[Array, ...],
    evidence: Array,
    weights: Array,
    log_z: Array,
    marginals: Array,
    counts: Array,
    best: Array,
) -> None:
    """For each row of evidence, in which -1 is unobserved, fill `log_z` and what is not empty.

    `marginals` has the variables' side by side, and `counts` gains the factors' weighted ones.
    With `best`, `log_z` is the best assignment's score.
    """
    cliques, links, _, maps = tree
    first_variable, tables = len(links) - len(cliques) - evidence.shape[1], work[0]
    for r in range(len(evidence)):
        log_z[r] = _collect(tree, work, evidence[r], len(best) > 0)
        if log_z[r] > -np.inf and len(best):
            _choose(tree, axes, tables, log_z[:0], best[r])
        if log_z[r] == -np.inf or not (len(marginals) or len(counts)):
            continue
        _distribute(tree, work)
        for k in range(0 if len(counts) else first_variable, len(links) - len(cliques)):
            c, is_factor = links[k, CLIQUE], k < first_variable
            if is_factor:
                small, weight = counts[links[k, START] :], weights[r]
            elif len(marginals):
                small, weight = marginals[r, links[k, START] - links[first_variable, START] :], 1.0
                if evidence[r, k - first_variable] >= 0:
                    small[evidence[r, k - first_variable]] = 1
                    continue
            else:
                break
            _project(
                tables[cliques[c, TABLE] : cliques[c, TABLE] + cliques[c, CELLS]],
                small,
                links,
                k,
                maps,
                weight,
            )


@kernel
def draw(
    tree: tuple[Array, ...], axes: tuple[Array, ...], tables: Array, uniforms: Array, drawn: Array
) -> None:
    """Draw an assignment for each row of `uniforms`, from the tables of a bare `infer`."""
    for r in range(len(drawn)):
        _choose(tree, axes, tables, uniforms[r], drawn[r])
