"""A rooted binary species network as flat arrays."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles

NONE = -1
THETA_RANGE = (1e-9, 10.0)
_SHORTEST = 1e-12

Parents = NDArray[np.int32]
Place = tuple[int, int]
"""An edge, as its child and its column. The root has one too."""


@dataclass(frozen=True, eq=False)
class Network:
    """The leaves come first, in the order of `names`. Every node precedes its parents, so the root is last.

    Each array has a row per node and a column per edge above it. A reticulation uses both columns, and any other node
    the first; an unused column holds NONE, length 0 and gamma 0. The root has no parent, and `thetas[-1, 0]` is its
    population's. Both edges of a reticulation may lead to one parent. Lengths are expected mutations per site.
    """

    names: tuple[str, ...]
    parents: Parents
    lengths: Doubles
    gammas: Doubles
    thetas: Doubles

    @property
    def reticulations(self) -> list[int]:
        return np.flatnonzero(self.parents[:, 1] != NONE).tolist()

    @property
    def root_theta(self) -> float:
        return float(self.thetas[-1, 0])

    def edges_below(self) -> list[list[Place]]:
        """For each node, the child and the column of each edge that leaves it."""
        below: list[list[Place]] = [[] for _ in self.parents]
        for child, pair in enumerate(self.parents.tolist()):
            for column, parent in enumerate(pair):
                if parent != NONE:
                    below[parent].append((child, column))
        return below

    def with_theta(self, theta: float) -> "Network":
        return Network(self.names, self.parents, self.lengths, self.gammas, np.full(self.parents.shape, float(theta)))

    def without_zero_lengths(self) -> "Network":
        """PhyloNet cannot score an edge of length 0."""
        return replace(self, lengths=np.maximum(self.lengths, _SHORTEST * (self.parents != NONE)))

    def with_leaf_order(self, names: Sequence[str]) -> "Network":
        """The same network, with its leaves numbered as in `names`, which must hold the same names."""
        if tuple(names) == self.names:
            return self
        leaf_of = {name: leaf for leaf, name in enumerate(self.names)}
        order = [*(leaf_of[name] for name in names), *range(len(self.names), len(self.parents))]
        # No leaf is a parent, so the parents keep their numbers.
        return Network(tuple(names), self.parents[order], self.lengths[order], self.gammas[order], self.thetas[order])


def plain_name(name: str) -> str:
    """Names that look alike are one: a run of spaces of any kind is one space, and invisible characters go."""
    visible = "".join(mark for mark in unicodedata.normalize("NFC", name) if unicodedata.category(mark) != "Cf")
    return " ".join(visible.split())


class Edge(NamedTuple):
    child: int
    parent: int
    length: float
    theta: float
    gamma: float = 1.0


def network_from_edges(leaves: dict[int, str], edges: Sequence[Edge], root_theta: float) -> Network:
    """Nodes may have any numbers, and the leaves keep the order given. The edges must form a valid network."""
    children: dict[int, list[int]] = {}
    for edge in edges:
        children.setdefault(edge.parent, []).append(edge.child)
    inner = [node for node in TopologicalSorter(children).static_order() if node not in leaves]
    rank = {node: position for position, node in enumerate([*leaves, *inner])}
    shape = (len(rank), 2)
    parents, lengths, gammas = np.full(shape, NONE, np.int32), np.zeros(shape), np.zeros(shape)
    thetas = np.full(shape, float(root_theta))
    for edge in edges:
        place = rank[edge.child], int(parents[rank[edge.child], 0] != NONE)
        parents[place], lengths[place] = rank[edge.parent], edge.length
        gammas[place], thetas[place] = edge.gamma, edge.theta
    return Network(tuple(leaves.values()), parents, lengths, gammas, thetas)
