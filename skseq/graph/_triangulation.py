"""Choosing a junction tree, by eliminating one variable after another.

networkx's heuristics count variables, but the cost is in their numbers of states.
"""

import heapq
import math
import random
from collections.abc import Sequence
from typing import NamedTuple

# Another order is tried for each so many cells in the best so far, times the number of variables.
_CELLS_FOR_A_TRY, _MOST_TRIES = 10_000, 40

# An order is given up once a table has this many cells, as no machine could hold it.
_HOPELESS = 1 << 50


class Cliques(NamedTuple):
    """A forest of cliques, with children before their parents.

    A clique lists first the `n_own` variables that leave with it, and then those that it shares
    with its parent. Both are in the order of elimination, which `position` gives. `home` is the
    clique that each variable leaves with. If `n_cells` is hopeless, it is all there is.
    """

    n_cells: int
    members: Sequence[list[int]] = ()
    n_own: Sequence[int] = ()
    parents: Sequence[int] = ()
    home: Sequence[int] = ()
    position: Sequence[int] = ()


def triangulate(sizes: list[int], scopes: Sequence[Sequence[int]]) -> Cliques:
    """Find cliques with few cells in all, trying harder the more those are."""
    neighbours: list[set[int]] = [set() for _ in sizes]
    for scope in scopes:
        for variable in scope:
            neighbours[variable].update(scope)
    for variable, own in enumerate(neighbours):
        own.discard(variable)
    best, n_tries = _cliques(sizes, _eliminate(sizes, neighbours, 0, _HOPELESS)), 1
    while n_tries < min(
        best.n_cells // (_CELLS_FOR_A_TRY * len(sizes) + 1), _MOST_TRIES if best.members else 3
    ):
        found = _cliques(sizes, _eliminate(sizes, neighbours, n_tries, best.n_cells))
        best, n_tries = (
            found if found.members and found.n_cells < best.n_cells else best,
            n_tries + 1,
        )
    return best


def _eliminate(
    sizes: list[int], graph: list[set[int]], attempt: int, most: int
) -> list[tuple[int, set[int]]]:
    """List each variable with its neighbours as it goes, taking the one that joins fewest first.

    Attempts weigh the new edges differently, and break ties at random. One that meets a table of
    `most` cells gives up, with an empty list.
    """
    graph, chance = [set(own) for own in graph], random.Random(attempt)
    weights = sizes if attempt % 2 == 0 else [1] * len(sizes)
    noise = [1 + chance.random() * (attempt > 1) * 0.5 for _ in sizes]
    is_even = len(set(weights)) == 1

    def cost(variable: int) -> tuple[float, float, int]:
        own = graph[variable]
        if len(own) > 60:  # a hub goes late, and need not be measured yet
            return math.inf, len(own), variable
        if is_even:
            fill = sum(len(own - graph[u]) - 1 for u in own)
        else:
            fill = sum(
                weights[u] * (sum(weights[w] for w in own - graph[u]) - weights[u]) for u in own
            )
        cells = math.prod([sizes[u] for u in own], start=sizes[variable])
        return fill * noise[variable], cells * noise[variable], variable

    costs: list[tuple[float, float, int] | None] = list(map(cost, range(len(sizes))))
    heap, order = sorted(filter(None, costs)), []
    while heap:
        if (entry := heapq.heappop(heap)) is not costs[variable := entry[2]]:
            continue
        own, costs[variable] = graph[variable], None
        if entry[0] == math.inf or entry[1] / noise[variable] >= most:
            return []
        order.append((variable, own))
        changed = set(own)
        for u in own:
            graph[u].discard(variable)
            for w in own - graph[u] - {u} if entry[0] else ():
                changed |= graph[u] & graph[w]
                graph[u].add(w)
                graph[w].add(u)
        for u in changed - {variable}:
            costs[u] = entry = cost(u)
            heapq.heappush(heap, entry)
    return order


def _cliques(sizes: list[int], order: list[tuple[int, set[int]]]) -> Cliques:
    """Join each variable's table to the next one's, merging one that lies within its child's."""
    if len(order) < len(sizes):
        return Cliques(_HOPELESS)
    position = [0] * len(sizes)
    for i, (variable, _) in enumerate(order):
        position[variable] = i
    # A clique is filed under its last own variable, which puts children before parents.
    filed: dict[int, tuple[list[int], int]] = {}
    offers: dict[int, tuple[int, int]] = {}  # the child that shares most with a variable's table
    for variable, rest in order:
        n_shared, child = offers.get(variable, (0, -1))
        if n_shared == len(rest) + 1:
            members, n_own = filed.pop(child)
        else:
            members, n_own = [variable, *sorted(rest, key=position.__getitem__)], 0
        filed[variable] = members, n_own + 1
        if rest:
            above = members[n_own + 1]
            offers[above] = max(offers.get(above, (0, -1)), (len(rest), variable))
    home = [0] * len(sizes)
    for c, (members, n_own) in enumerate(filed.values()):
        for variable in members[:n_own]:
            home[variable] = c
    cliques = list(filed.values())
    parents = [home[members[n]] if n < len(members) else -1 for members, n in cliques]
    n_cells = sum(math.prod([sizes[v] for v in members]) for members, _ in cliques)
    return Cliques(
        n_cells, [m for m, _ in cliques], [n for _, n in cliques], parents, home, position
    )
