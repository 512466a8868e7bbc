"""How many coalescent histories a gene tree has in a network: algorithm 1 of Zhu and Nakhleh (2018)."""

from collections.abc import Mapping

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.tree import Tree
from phyloacc_gpu.networks.network import Network


def count_histories(network: Network, gene_tree: Tree, species_of: Mapping[str, str] | None = None) -> int:
    """A history gives each coalescence an edge, and each lineage a path. `species_of` maps the gene tree's tips."""
    below, root = network.edges_below(), len(network.parents) - 1
    edges = [(node, 0) for node in range(root + 1)] + [(node, 1) for node in network.reticulations]
    edges.sort()
    # For each gene node, the ways to place its subtree so that its own lineage passes through each edge.
    ways: dict[int, dict[tuple[int, int], int]] = {}
    for node, children in enumerate(gene_tree.children()):
        if not children:
            starts = {(_leaf(network, gene_tree.labels[node] or "", species_of or {}), 0): 1}
        elif len(children) == 2:
            first, second = (ways.pop(child) for child in children)
            starts = {edge: first[edge] * second[edge] for edge in edges}
        else:
            raise InputError(f"The gene tree has a node with {len(children)} children. Give a rooted binary tree.")
        own = ways[node] = {}
        for edge in edges:
            own[edge] = starts.get(edge, 0) + sum(own[lower] for lower in below[edge[0]])
    return ways[len(gene_tree.parents) - 1][root, 0]


def _leaf(network: Network, tip: str, species_of: Mapping[str, str]) -> int:
    if (species := species_of.get(tip, tip)) not in network.names:
        raise InputError(f"The gene tree's tip {tip} is no species of the network. Map it to one.")
    return network.names.index(species)
