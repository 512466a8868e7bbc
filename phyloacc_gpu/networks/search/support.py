"""How often bootstrap replicates show the parts of a network.

A tree edge is a clade of the major tree, which follows the larger gamma at each reticulation. A reticulation is its
hybrid clade, and each of its two edges is that clade with the sister clade that the edge joins.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.networks.major_tree import major_columns
from phyloacc_gpu.networks.network import NONE, Network

Clade = frozenset[int]


class Part(NamedTuple):
    """`kind` is clade, hybrid or hybrid_edge."""

    kind: str
    clade: Clade
    sister: Clade = frozenset()


class Support(NamedTuple):
    """Shares of the replicates. `edges` is laid out as in `Network`, with NaN where support means nothing."""

    parts: dict[Part, float]
    edges: Doubles


def parts_of(network: Network) -> dict[tuple[int, int | None], Part]:
    """Keyed by the edge, or for a hybrid by its node and None."""
    leaves, below, majors = len(network.names), network.edges_below(), major_columns(network)
    clades, descendants = ([frozenset([leaf]) for leaf in range(leaves)] for _ in range(2))
    for edges in below[leaves:]:
        clades.append(frozenset().union(*(clades[child] for child, side in edges if side == majors[child])))
        descendants.append(frozenset().union(*(descendants[child] for child, _ in edges)))

    def sister(node: int, hybrid: Clade) -> Clade:
        while not clades[node] - hybrid and network.parents[node, 0] != NONE:
            node = network.parents[node, majors[node]]
        return clades[node] - hybrid

    parts: dict[tuple[int, int | None], Part] = {}
    for node in range(leaves, len(below) - 1):
        if network.parents[node, 1] != NONE:
            hybrid = clades[node] or descendants[node]
            parts[node, None] = Part("hybrid", hybrid)
            for side, parent in enumerate(network.parents[node]):
                parts[node, side] = Part("hybrid_edge", hybrid, sister(parent, hybrid))
        elif 1 < len(clades[node]) < leaves:
            parts[node, 0] = Part("clade", clades[node])
    return parts


def support_of(network: Network, replicates: Sequence[Network]) -> Support:
    seen = Counter(part for replicate in replicates for part in set(parts_of(replicate).values()))
    support = Support({}, np.full(network.parents.shape, np.nan))
    for (node, side), part in parts_of(network).items():
        support.parts[part] = seen[part] / len(replicates)
        if side is not None:
            support.edges[node, side] = support.parts[part]
    return support
