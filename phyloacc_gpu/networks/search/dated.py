"""The networks that the search visits. Their heights follow a clock, with all leaves at height 0."""

from dataclasses import dataclass

import numpy as np

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.networks.network import NONE, Network, Parents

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
    """A network that is being edited. An edge is its child and its rank among that child's parents."""

    def __init__(
        self,
        names: tuple[str, ...],
        parents: list[list[int]],
        heights: list[float],
        gammas: dict[int, float],
        theta: float,
    ) -> None:
        self.names, self.parents, self.heights, self.gammas, self.theta = names, parents, heights, gammas, theta

    @classmethod
    def of(cls, dated: Dated) -> "Draft":
        parents = [pair[:1] if pair[1] == NONE else pair for pair in dated.parents.tolist()]
        parents[-1] = []
        hybrids = [node for node, above in enumerate(parents) if len(above) == 2]
        gammas = dict(zip(hybrids, dated.gammas.tolist(), strict=True))
        return cls(dated.names, parents, dated.heights.tolist(), gammas, dated.theta)

    def divide(self, edge: tuple[int, int], fraction: float) -> int:
        """Puts a node on an edge, `fraction` of the way up. The root's edge counts as half the root's height."""
        (child, side), node = edge, len(self.parents)
        above, foot = self.parents[child][side : side + 1], self.heights[child]
        top = self.heights[above[0]] if above else 1.5 * foot
        self.parents.append(above)
        self.heights.append(foot + fraction * (top - foot))
        self.parents[child][side : side + 1] = [node]
        return node

    def finish(self, allow_any: bool = False) -> Dated | None:
        """Drops nodes that no longer branch, and raises those that lie below a child.

        None if the edits left no network, or one with a reticulation whose parents are the same or adjacent: gene flow
        between sister lineages is all but invisible to these data.
        """
        parents, heights, leaves = self.parents, self.heights, len(self.names)
        children = [0] * len(parents)
        for above in parents:
            for parent in above:
                children[parent] += 1
        is_kept = [node < leaves or len(above) == 2 or children[node] == 2 for node, above in enumerate(parents)]
        order, below = list(range(leaves)), [[] for _ in parents]  # type: list[int], list[list[int]]
        for node in order:
            above = parents[node]
            for side, parent in enumerate(above):
                while not is_kept[parent] and parents[parent]:
                    parent = parents[parent][0]
                if not is_kept[parent]:
                    above.clear()
                    break
                above[side] = parent
                below[parent].append(node)
                if len(below[parent]) == children[parent]:
                    order.append(parent)
        if len(order) < sum(is_kept) or 0 in children[leaves:] or sum(not parents[node] for node in order) != 1:
            return None

        hybrids = [node for node in order if len(parents[node]) == 2]
        for node in hybrids:
            left, right = parents[node]
            if not allow_any and (left == right or left in parents[right] or right in parents[left]):
                return None
            heights[node] = min(heights[node], heights[left], heights[right])
        shapes = list(range(len(parents)))
        for node in order[leaves:]:
            first, last = below[node][0], below[node][-1]
            heights[node] = max(heights[node], heights[first], heights[last])
            shapes[node] = hash((shapes[first] + shapes[last], shapes[first] * shapes[last]))

        rank = dict(zip(order, range(len(order)), strict=True))
        rows = [([rank[parent] for parent in parents[node]] + [NONE, NONE])[:2] for node in order]
        gammas = [min(max(self.gammas[node], MIN_GAMMA), 1 - MIN_GAMMA) for node in hybrids]
        values = np.array([*(heights[node] for node in order[leaves:]), *gammas, self.theta])
        key = hash(tuple(sorted(shapes[node] for node in order)))
        return Dated(self.names, np.array(rows, np.int32), values, key)


def dated_from(network: Network, theta: float) -> Dated:
    """A node's height is that of its longest path to a leaf. Missing lengths count as theta, and gammas as a half."""
    lengths, shares = np.nan_to_num(network.lengths, nan=theta), np.nan_to_num(network.gammas, nan=0.5)
    heights = [0.0] * len(network.parents)
    parents = [[parent for parent in pair if parent != NONE] for pair in network.parents.tolist()]
    for node, above in enumerate(parents):
        for parent, length in zip(above, lengths[node].tolist(), strict=False):
            heights[parent] = max(heights[parent], heights[node] + length)
    gammas = {node: float(shares[node, 0]) for node in network.reticulations}
    dated = Draft(network.names, parents, heights, gammas, theta).finish(allow_any=True)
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
    parents: list[list[int]] = [[] for _ in range(2 * len(names) - 1)]
    for node, children in enumerate(joins[:, :2].astype(int), start=len(names)):
        parents[children[0]], parents[children[1]] = [node], [node]
    tree = Draft(names, parents, [0.0] * len(names) + (joins[:, 2] + lowest).clip(0).tolist(), {}, theta).finish()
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
