"""How the alleles at the nodes of a network correlate, by Wright's rules for a path diagram.

A node stands for the point at which two lineages meet on average, so population sizes only shift the nodes. Its allele
is a weighted sum of those of its parents, plus noise of its own that keeps its variance at 1:

    x[node] = sum over its edges of passing[edge] x[parent] + noise[node]
    passing[edge] = gamma exp(-saturation length)

Let T[u, v] be the sum, over the paths from v up to u, of the product of their `passing`. Then the correlations are
F = T' diag(noise) T, and the distance between two species is (1 - F) / saturation. A product with T takes one pass up
the network, and one with T' diag(noise) a pass down it, so neither matrix need be made.

A vector of values has the length of each node's first edge, then of each reticulation's second edge, each
reticulation's first gamma, the saturation, and the heights that the inner nodes would have under a clock.
"""

from typing import NamedTuple

import numpy as np

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import compiled, entry_point
from phyloacc_gpu.networks.network import NONE, Parents
from phyloacc_gpu.networks.pseudo.arithmetic import add_scaled


class Diagram(NamedTuple):
    """`passing` is laid out as `parents` is. `noise` has the variance that arises at each node."""

    parents: Parents
    passing: Doubles
    noise: Doubles


@compiled
def _pass_up(parents: Parents, passing: Doubles, rows: Doubles) -> None:
    """Multiplies by T, in place. There is a row for each node."""
    for node in range(len(parents) - 1):
        for side in range(1 + (parents[node, 1] != NONE)):
            add_scaled(rows[parents[node, side]], passing[node, side], rows[node])


@compiled
def _pass_down(diagram: Diagram, rows: Doubles, product: Doubles) -> None:
    """Sets `product` to T' diag(noise) times `rows`."""
    parents, passing, noise = diagram
    for node in range(len(parents) - 1, -1, -1):
        for column in range(rows.shape[1]):
            product[node, column] = noise[node] * rows[node, column]
        for side in range(2):
            if parents[node, side] != NONE:
                add_scaled(product[node], passing[node, side], product[parents[node, side]])


@entry_point
def diagram_of(parents: Parents, leaves: int, values: Doubles) -> Diagram:
    nodes, hybrids = len(parents), (len(parents) + 1) // 2 - leaves
    saturation, rank = values[nodes - 1 + 2 * hybrids], 0
    passing, noise, to_hybrids = np.zeros((nodes, 2)), np.empty(nodes), np.zeros((nodes, hybrids))
    for node in range(nodes - 1):
        passing[node, 0] = np.exp(-saturation * values[node])
        if parents[node, 1] != NONE:
            gamma = values[nodes - 1 + hybrids + rank]
            passing[node, 0] *= gamma
            passing[node, 1] = (1 - gamma) * np.exp(-saturation * values[nodes - 1 + rank])
            to_hybrids[node, rank] = 1
            rank += 1
    _pass_up(parents, passing, to_hybrids)
    for node in range(nodes - 1, -1, -1):
        inherited = passing[node, 0] ** 2
        if parents[node, 1] != NONE:
            inherited, rank = 0.0, rank - 1
            for upper in range(node + 1, nodes):
                inherited += noise[upper] * to_hybrids[upper, rank] ** 2
        noise[node] = 1 - inherited
    return Diagram(parents, passing, noise)


@entry_point
def products_with(diagram: Diagram, matrix: Doubles) -> tuple[Doubles, Doubles]:
    """T and F, each times a matrix whose rows are those of the first nodes. Its other rows count as zeros."""
    shape = len(diagram.parents), matrix.shape[1]
    through, f = np.zeros(shape), np.empty(shape)
    for node in range(len(matrix)):
        add_scaled(through[node], 1.0, matrix[node])
    _pass_up(diagram.parents, diagram.passing, through)
    _pass_down(diagram, through, f)
    return through, f


@entry_point
def shares_through(parents: Parents, gammas: Doubles) -> Doubles:
    """The chance that a lineage at the column's node passes through the row's. It is T without saturation."""
    shares = np.zeros((len(parents), len(parents)))
    for node in range(len(parents)):
        shares[node, node] = 1
    _pass_up(parents, gammas, shares)
    return shares
