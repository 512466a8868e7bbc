"""Small networks and markers for the tests of the formats, the full likelihood and the simulator."""

import itertools

import numpy as np

from phyloacc_gpu.formats.rich_newick import parse_network
from phyloacc_gpu.networks.genotypes import MISSING, Genotypes
from phyloacc_gpu.networks.network import Edge, network_from_edges

HYBRID_TEXT = "[0.03]((A:0.02,(B:0.008)#H1:0.012::0.3):0.025,((#H1:0.007::0.7,C:0.015):0.015,D:0.03):0.015);"
HYBRID = parse_network(HYBRID_TEXT)
# A reticulation on another, a theta for each edge, and so many mutations that every pattern is common.
STACKED = parse_network(
    "[0.3](((A:0.1:0.2,((B:0.03:0.1)#H1:0.02:0.4:0.35)#H2:0.05:0.1:0.6):0.05:0.15,#H2:0.1:0.3:0.4):0.1:0.25,"
    "(#H1:0.09:0.05:0.65,C:0.12:0.5):0.13:0.2);"
)


def random_network(leaves, reticulations, seed):
    """Going back in time, lineages meet or part at random. Some edges have length 0, and some are parallel."""
    random, numbers = np.random.default_rng(seed), itertools.count(leaves)
    lineages, edges = [(leaf, 1.0) for leaf in range(leaves)], []
    while len(lineages) > 1 or reticulations:
        parts = reticulations > 0 and (len(lineages) == 1 or random.random() < 0.4)
        node, gamma = next(numbers), random.uniform(0.1, 0.9)
        for _ in range(1 if parts else 2):
            child, share = lineages.pop(random.integers(len(lineages)))
            length = random.exponential(0.02) * (random.random() < 0.85)
            edges.append(Edge(child, node, length, random.uniform(0.01, 0.1), share))
        lineages += [(node, gamma), (node, 1 - gamma)] if parts else [(node, 1.0)]
        reticulations -= parts
    return network_from_edges({leaf: f"S{leaf}" for leaf in range(leaves)}, edges, 0.05)


def genotypes_of(individuals, columns):
    states = [[MISSING if symbol == "?" else int(symbol) for symbol in column] for column in columns]
    return Genotypes(tuple(individuals), np.array(states, np.uint8).T)


def all_columns(members, model):
    individuals = [name for own in members.values() for name in own]
    symbols = "012" if model.ploidy == 2 and model.dominant is None else "01"
    return genotypes_of(individuals, itertools.product(symbols, repeat=len(individuals)))


def paths_of(edges, names):
    """What identifies a network whatever its numbering: the values along every path from a leaf to the root."""

    def upwards(node):
        own = [(tuple(np.round(values, 12)), parent) for child, parent, *values in edges if child == node]
        return [(values, *rest) for values, parent in own for rest in upwards(parent)] or [()]

    return {name: sorted(upwards(node)) for node, name in names.items()}


def paths(network, fields=("lengths", "gammas", "thetas")):
    places = zip(*np.nonzero(network.parents >= 0), strict=True)
    edges = [(at[0], network.parents[at], *(getattr(network, field)[at] for field in fields)) for at in places]
    return paths_of(edges, dict(enumerate(network.names)))
