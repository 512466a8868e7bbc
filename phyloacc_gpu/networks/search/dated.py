"""The networks that the search visits. Their heights follow a clock, with all leaves at height 0."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.networks.network import NONE, Network, Parents, Place
from phyloacc_gpu.networks.search.tidying import editable, tidied

MIN_GAMMA = 1e-4


@dataclass(frozen=True, eq=False)
class Dated:
    """`parents` is as in `Network`. `values` has the inner nodes' heights, each reticulation's first gamma, and theta.

    `key` is the same for networks of the same topology.
    """

    names: tuple[str, ...]
    parents: Parents
    values: Doubles
    key: int

    @property
    def reticulations(self) -> int:
        return (len(self.parents) + 1) // 2 - len(self.names)

    @property
    def heights(self) -> Doubles:
        return np.concatenate([np.zeros(len(self.names)), self.values[: len(self.parents) - len(self.names)]])

    @property
    def gammas(self) -> Doubles:
        return self.values[len(self.parents) - len(self.names) : -1]

    @property
    def theta(self) -> float:
        return float(self.values[-1])

    @property
    def has_unused_edge(self) -> bool:
        return bool((np.abs(self.gammas - 0.5) > 0.5 - 2 * MIN_GAMMA).any())

    def with_values(self, values: Doubles) -> "Dated":
        return Dated(self.names, self.parents, values, self.key)

    def with_theta(self, theta: float) -> "Dated":
        """Heights shift so that the distances between species stay much the same."""
        values, inner = self.values.copy(), len(self.parents) - len(self.names)
        values[:inner] = np.maximum(values[:inner] - (theta - self.theta) / 2, 0)
        values[-1] = theta
        return self.with_values(values)

    def with_root_height(self, height: float) -> "Dated":
        values, inner = self.values.copy(), len(self.parents) - len(self.names)
        values[:inner] *= height / (values[inner - 1] or 1)
        return self.with_values(values)

    @property
    def network(self) -> Network:
        return Network(self.names, self.parents, *edge_values(self.parents, len(self.names), self.values))


@entry_point
def edge_values(parents: Parents, leaves: int, values: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    """Lengths, gammas and thetas, as in `Network`."""
    lengths, gammas, next_gamma = np.zeros(parents.shape), np.zeros(parents.shape), len(parents) - leaves
    for node in range(len(parents) - 1):
        height, gammas[node, 0] = values[node - leaves] if node >= leaves else 0.0, 1.0
        for side in range(1 + (parents[node, 1] != NONE)):
            lengths[node, side] = max(values[parents[node, side] - leaves] - height, 0.0)
        if parents[node, 1] != NONE:
            gammas[node, 0], gammas[node, 1] = values[next_gamma], 1 - values[next_gamma]
            next_gamma += 1
    return lengths, gammas, np.full(parents.shape, values[-1])


@entry_point
def value_slopes(parents: Parents, leaves: int, by_length: Doubles, by_gamma: Doubles, by_theta: float) -> Doubles:
    """The transpose of `edge_values`."""
    next_gamma = len(parents) - leaves
    slopes = np.zeros(next_gamma + (len(parents) + 1) // 2 - leaves + 1)
    for node in range(len(parents) - 1):
        for side in range(1 + (parents[node, 1] != NONE)):
            slopes[parents[node, side] - leaves] += by_length[node, side]
            if node >= leaves:
                slopes[node - leaves] -= by_length[node, side]
        if parents[node, 1] != NONE:
            slopes[next_gamma] = by_gamma[node, 0] - by_gamma[node, 1]
            next_gamma += 1
    slopes[-1] = by_theta
    return slopes


class Draft:
    """A network that is being edited. `heights` and `gammas`, those of first edges, have an element for each node."""

    def __init__(self, names: tuple[str, ...], parents: Parents, values: Doubles) -> None:
        """The arguments are as in `Dated`, though the nodes may be in any order after the leaves."""
        self.names, self.theta, self._nodes = names, float(values[-1]), len(parents)
        self.parents, self.heights, self.gammas = editable(parents, len(names), values)

    @classmethod
    def of(cls, dated: Dated) -> "Draft":
        return cls(dated.names, dated.parents, dated.values)

    @classmethod
    def of_tree(cls, names: tuple[str, ...], joins: Sequence[Sequence[int]], heights: Doubles, theta: float) -> "Draft":
        """Each inner node has the two children in `joins`, and one of the `heights`."""
        parents = np.full((2 * len(names) - 1, 2), NONE, np.int32)
        parents[joins, 0] = np.arange(len(names), len(parents))[:, None]
        return cls(names, parents, np.append(heights, theta))

    def divide(self, edge: Place, fraction: float) -> int:
        """Puts a node on an edge, `fraction` of the way up. The root's edge counts as half the root's height."""
        node, above, foot = self._nodes, self.parents[edge], self.heights[edge[0]]
        top = 1.5 * foot if above == NONE else self.heights[above]
        self.parents[node, 0], self.heights[node], self.parents[edge] = above, foot + fraction * (top - foot), node
        self._nodes += 1
        return node

    def attach(self, node: int, parent: int) -> None:
        self.parents[node, int(self.parents[node, 0] != NONE)] = parent

    def detach(self, edge: Place) -> int:
        """Removes an edge of a reticulation, and returns its parent."""
        (node, side), parent = edge, int(self.parents[edge])
        self.parents[node] = self.parents[node, 1 - side], NONE
        return parent

    def finish(self, allow_any: bool = False) -> Dated | None:
        """Drops nodes that no longer branch, and raises those that lie below a child.

        None if the edits left no network, or one with a reticulation whose parents are the same or adjacent: gene flow
        between sister lineages is all but invisible to these data.
        """
        edited = self.parents[: self._nodes], self.heights, self.gammas
        parents, values, key = tidied(*edited, len(self.names), MIN_GAMMA, allow_any)
        if not len(parents):
            return None
        values[-1] = self.theta
        return Dated(self.names, parents, values, key)


def dated_from(network: Network, theta: float) -> Dated:
    """A node's height is that of its longest path to a leaf. Missing lengths count as theta, and gammas as a half."""
    lengths, shares = np.nan_to_num(network.lengths, nan=theta), np.nan_to_num(network.gammas, nan=0.5)
    heights = np.zeros(len(network.parents))
    for node, side in np.argwhere(network.parents != NONE):
        parent = network.parents[node, side]
        heights[parent] = max(heights[parent], heights[node] + lengths[node, side])
    values = np.concatenate([heights[len(network.names) :], shares[network.reticulations, 0], [theta]])
    dated = Draft(network.names, network.parents, values).finish(allow_any=True)
    assert dated is not None
    return dated


def upgma(names: tuple[str, ...], heights: Doubles, outgroup: frozenset[int], theta: float) -> Dated:
    """`heights` are those of the splits between pairs of species. The outgroup joins last."""
    from scipy.cluster.hierarchy import linkage

    pairs = np.triu_indices(len(names), 1)
    is_outside = np.isin(np.arange(len(names)), list(outgroup))
    lift, lowest = np.ptp(heights[pairs]) + 1, heights[pairs].min()
    joins = linkage(heights[pairs] - lowest + lift * (is_outside[pairs[0]] != is_outside[pairs[1]]), "average")
    joins[-1, 2] -= lift * bool(outgroup)
    tree = Draft.of_tree(names, joins[:, :2].astype(int).tolist(), (joins[:, 2] + lowest).clip(0), theta).finish()
    assert tree is not None
    return tree


def is_rooted_on(dated: Dated, outgroup: frozenset[int]) -> bool:
    """Whether those leaves make one side of the root. Genes may flow from that side, but not into it."""
    parents, root = dated.parents.tolist(), len(dated.parents) - 1

    def side_of(node: int) -> int | None:
        """The root's child above it, or None if a reticulation comes first."""
        while parents[node][1] == NONE and parents[node][0] != root:
            node = parents[node][0]
        return node if parents[node][1] == NONE else None

    sides = set(map(side_of, outgroup))
    others = (leaf for leaf in range(len(dated.names)) if leaf not in outgroup)
    return len(sides) == 1 and None not in sides and sides.isdisjoint(map(side_of, others))
