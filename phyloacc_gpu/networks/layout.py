"""Where to draw a network's nodes: along its major tree, with the clades turned so that the minor edges are short."""

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.networks.major_tree import major_columns
from phyloacc_gpu.networks.network import NONE, Network

_MOST_TURNS = 200


def network_layout(network: Network) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each node's distance from the root, and its row. A lineage that leads only to minor edges has a row too."""
    columns, nodes = major_columns(network), len(network.parents)
    children: list[list[int]] = [[] for _ in range(nodes)]
    depths, above = np.zeros(nodes), [NONE] * nodes
    for node in reversed(range(nodes - 1)):
        above[node] = parent = int(network.parents[node, columns[node]])
        depths[node] = depths[parent] + network.lengths[node, columns[node]]
        children[parent].insert(0, node)
    hybrids = network.reticulations
    donors = [int(network.parents[node, 1 - columns[node]]) for node in hybrids]

    def span() -> float:
        rows = _rows(children)
        return float(np.abs(rows[hybrids] - rows[donors]).sum())

    ancestors = set()
    for node in hybrids + donors:
        while node != NONE and node not in ancestors:
            ancestors.add(node)
            node = above[node]
    turnable = [children[node] for node in sorted(ancestors) if len(children[node]) == 2][:_MOST_TURNS]
    shortest, earlier = span(), np.inf
    while shortest < earlier:
        earlier = shortest
        for pair in turnable:
            pair.reverse()
            if (turned := span()) < shortest:
                shortest = turned
            else:
                pair.reverse()
    return depths, _rows(children)


def levels(network: Network) -> NDArray[np.float64]:
    """Heights that show the topology alone: the most edges on any path down to a leaf."""
    heights = np.zeros(len(network.parents))
    for node, edges in enumerate(network.edges_below()):
        heights[node] = max((heights[child] + 1 for child, _ in edges), default=0)
    return heights


def _rows(children: list[list[int]]) -> NDArray[np.float64]:
    rows, waiting, taken = [0.0] * len(children), [len(children) - 1], 0
    while waiting:
        node = waiting.pop()
        waiting += reversed(children[node])
        rows[node], taken = taken, taken + (not children[node])
    for node, own in enumerate(children):
        if own:
            rows[node] = (rows[own[0]] + rows[own[-1]]) / 2
    return np.array(rows)
