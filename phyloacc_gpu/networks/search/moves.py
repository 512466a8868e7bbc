"""Changes of topology. A move names edges and relative heights, so it fits its topology whatever the parameters."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from phyloacc_gpu.networks.network import NONE, Network, Place
from phyloacc_gpu.networks.search.dated import Dated, Draft

RECENT = 0.25
"""In thetas."""


class Add(NamedTuple):
    """A new reticulation on `target`, which takes `gamma` of its genes from `fraction` of the way up `source`.

    It lies halfway up, or if `is_recent` so low that lineages from below have often not yet met.
    """

    target: Place
    source: Place
    fraction: float
    gamma: float
    is_recent: bool = False

    def edit(self, draft: Draft) -> None:
        hybrid = draft.divide(self.target, 0.5)
        if self.is_recent:
            draft.heights[hybrid] = min(draft.heights[hybrid], draft.heights[self.target[0]] + RECENT * draft.theta)
        draft.attach(hybrid, draft.divide(self.source, self.fraction))
        draft.gammas[hybrid] = 1 - self.gamma


class Delete(NamedTuple):
    edge: Place

    def edit(self, draft: Draft) -> None:
        draft.detach(self.edge)


class MoveTop(NamedTuple):
    """Reattaches an edge's upper end. On a tree, this prunes and regrafts."""

    edge: Place
    source: Place
    fraction: float

    def edit(self, draft: Draft) -> None:
        draft.parents[self.edge] = draft.divide(self.source, self.fraction)


class MoveFoot(NamedTuple):
    """Reattaches the lower end of a reticulation's edge."""

    edge: Place
    target: Place

    def edit(self, draft: Draft) -> None:
        (old, side), hybrid = self.edge, draft.divide(self.target, 0.5)
        draft.attach(hybrid, draft.detach(self.edge))
        draft.gammas[hybrid] = draft.gammas[old] if side else 1 - draft.gammas[old]


class Reverse(NamedTuple):
    """Genes flow the other way along a reticulation's edge."""

    edge: Place

    def edit(self, draft: Draft) -> None:
        old, side = self.edge
        hybrid = draft.detach(self.edge)
        draft.attach(hybrid, old)
        draft.gammas[hybrid] = draft.gammas[old] if side else 1 - draft.gammas[old]
        draft.heights[old] = min(draft.heights[hybrid], draft.heights[draft.parents[old, 0]])


class Swap(NamedTuple):
    """Two edges exchange their children."""

    edge: Place
    other: Place

    def edit(self, draft: Draft) -> None:
        draft.parents[self.edge], draft.parents[self.other] = draft.parents[self.other], draft.parents[self.edge]


Move = Add | Delete | MoveTop | MoveFoot | Reverse | Swap


def apply(move: Move, dated: Dated) -> Dated | None:
    """None if the result is no network that the search accepts."""
    draft = Draft.of(dated)
    move.edit(draft)
    return draft.finish()


class Surroundings:
    """The moves that a topology allows."""

    def __init__(self, dated: Dated) -> None:
        self._dated, self._parents = dated, dated.parents.tolist()
        self._below = dated.network.edges_below()
        self._above = [
            [(node, side) for side in range(1 + (pair[1] != NONE))] for node, pair in enumerate(self._parents)
        ]
        self.edges = [edge for edges in self._above[:-1] for edge in edges]
        self.movable = [edge for edge in self.edges if len(self._below[self._top(edge)]) == 2]
        self.hybrid_edges = [edge for edge in self.movable if len(self._above[edge[0]]) == 2]

    def _top(self, edge: Place) -> int:
        return self._parents[edge[0]][edge[1]]

    def _beyond(self, node: int, crossed: Place) -> Iterator[tuple[Place, float]]:
        """The node's other edges, each with a place near the node."""
        yield from ((edge, 0.1) for edge in self._above[node] if edge != crossed)
        yield from ((edge, 0.9) for edge in self._below[node] if edge != crossed)

    def slides(self) -> list[Move]:
        """A node slides past a neighbour. The shortest slides, for their noise, come first."""
        heights, slides = (self._dated.heights + self._dated.theta / 2).tolist(), []
        for edge in self.movable:
            node = self._top(edge)
            (sibling,) = (other for other in self._below[node] if other != edge)
            for crossed, neighbour in ((sibling, sibling[0]), ((node, 0), self._parents[node][0])):
                # Between two tree nodes, the slides upwards reach all that those downwards do.
                is_simple = neighbour != NONE and len(self._above[neighbour]) == 1
                if neighbour != NONE and not (is_simple and crossed == sibling):
                    distance = abs(heights[node] - heights[neighbour]) / math.sqrt(heights[node])
                    distance *= is_simple and edge not in self.hybrid_edges
                    places = self._beyond(neighbour, crossed)
                    slides += [(distance, MoveTop(edge, *place)) for place in places if not is_simple or place[1] > 0.5]
        return [move for _, move in sorted(slides)]

    def turns(self) -> list[Move]:
        """A reticulation's edge is reversed, or its lower end slides past a neighbour."""
        moves: list[Move] = []
        for edge in self.hybrid_edges:
            other, (down,) = (edge[0], 1 - edge[1]), self._below[edge[0]]
            targets = [*self._beyond(self._top(other), other), *self._beyond(down[0], down)]
            moves += [MoveFoot(edge, target) for target, _ in targets if self._top(target) != NONE]
            if self._parents[self._top(edge)][0] != NONE:
                moves.append(Reverse(edge))
        return moves

    def deletions(self) -> list[Move]:
        return [Delete(edge) for edge in self.hybrid_edges]

    def random_addition(self, random: np.random.Generator) -> Add:
        """Between two random edges, from the higher to the lower."""
        ends, heights = random.choice(len(self.edges), 2, replace=False), self._dated.heights
        target, source = sorted(
            (self.edges[end] for end in ends), key=lambda edge: heights[edge[0]] + heights[self._top(edge)]
        )
        return Add(target, source, random.random(), random.uniform(0.05, 0.6))

    def random_regraft(self, random: np.random.Generator, swap: bool) -> Move:
        """To a random edge that exists at the height of the moving node."""
        edge, heights = self.movable[random.integers(len(self.movable))], self._dated.heights
        height = heights[self._top(edge)]
        others = [other for other in self.edges if heights[other[0]] <= height <= heights[self._top(other)]]
        other = others[random.integers(len(others))]
        return Swap(edge, other) if swap else MoveTop(edge, other, random.random())


def random_network(taxa: int, reticulations: int, random: np.random.Generator) -> Network:
    """A Yule tree of height 0.1, with edges added between the midpoints of random edges, as in the paper."""
    lineages, waits, joins = list(range(taxa)), [], []
    for node in range(taxa, 2 * taxa - 1):
        waits.append(random.exponential(1 / len(lineages)))
        joins.append([lineages.pop(random.integers(len(lineages))) for _ in range(2)])
        lineages.append(node)
    dated = Draft.of_tree(tuple(f"T{leaf + 1}" for leaf in range(taxa)), joins, np.cumsum(waits), 0.01).finish()
    assert dated is not None
    dated = dated.with_root_height(0.1)
    while dated.reticulations < reticulations:
        dated = apply(Surroundings(dated).random_addition(random)._replace(fraction=0.5, gamma=0.5), dated) or dated
    return dated.network
