"""Making a dated network: by editing one, or from any network."""

import numpy as np

from phyloacc_gpu.networks.network import NONE, Network
from phyloacc_gpu.networks.search.dated import MIN_GAMMA, Dated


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
