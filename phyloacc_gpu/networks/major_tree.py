"""The tree that is left when each reticulation keeps only its likelier parent."""

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.tree import Tree, tree_from_parents
from phyloacc_gpu.networks.network import NONE, Network


def major_columns(network: Network) -> NDArray[np.intp]:
    return network.gammas.argmax(axis=1)


def major_tree(network: Network, in_coalescent_units: bool = False) -> Tree:
    """A length in coalescent units is 2 x length / theta. Tips then get 1, as in other coalescent trees."""
    edges = np.arange(len(network.parents)), major_columns(network)
    lengths = (2 * network.lengths / network.thetas if in_coalescent_units else network.lengths)[edges].tolist()
    above = network.parents[edges].tolist()
    parents, spans = [NONE] * len(network.names), [0.0] * len(network.names)
    arriving = {leaf: [leaf] for leaf in range(len(network.names))}
    for node, (parent, length) in enumerate(zip(above, lengths, strict=True)):
        lineages = arriving.pop(node, [])
        if len(lineages) == 2:
            parents[lineages[0]] = parents[lineages[1]] = len(parents)
            lineages = [len(parents)]
            parents.append(NONE)
            spans.append(0.0)
        for lineage in lineages:
            spans[lineage] += length
            arriving.setdefault(parent, []).append(lineage)
    if in_coalescent_units:
        spans[: len(network.names)] = [1.0] * len(network.names)
    return tree_from_parents(parents, network.names, spans)
