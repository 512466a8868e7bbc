"""The weak priors that place the root, and break ties between networks that the distances fit equally well."""

import math

import numpy as np

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import allocating, entry_point
from phyloacc_gpu.networks.network import NONE, Parents
from phyloacc_gpu.networks.relaxed.correlation import shares_through

RATE_SD = 0.2
"""Of the logarithm of an edge's rate."""
_SHORT_EDGE = 0.03
"""Of the largest distance. Errors and filters add to short edges, and so vary them by more than their rates do."""
_DETOUR_SD = 0.5
"""Distances leave the lengths of a reticulation's two edges all but free, so short ones are preferred."""
_NEARNESS = 3.0
"""Gene flow is likelier between close relatives: its odds fall as this power of the nodes between its parents."""


@allocating
def place_odds(parents: Parents, hybrid_odds: Doubles) -> float:
    """The log prior of the reticulations' places. Each takes the lowest `hybrid_odds` of the species below it."""
    paths_up, total = shares_through(parents, np.ones(parents.shape)), 0.0
    for hybrid in range(len(parents)):
        left, right = parents[hybrid, 0], parents[hybrid, 1]
        if right != NONE:
            cycle_nodes, of_species = 2, np.inf
            for node in range(len(parents)):
                cycle_nodes += (paths_up[node, left] > 0) != (paths_up[node, right] > 0)
                if node < len(hybrid_odds) and paths_up[hybrid, node] > 0:
                    of_species = min(of_species, hybrid_odds[node])
            total += of_species - _NEARNESS * math.log(cycle_nodes)
    return total


@entry_point
def add_clock(parents: Parents, leaves: int, values: Doubles, gradient: Doubles, curvature: Doubles) -> float:
    """The log prior of the lengths, given the heights. Its slopes and Gauss and Newton's curvature are added.

    An edge's log rate is asinh(length / short) - asinh(span / short), where its span is the difference of two heights.
    That is log(length / span) for a long edge, and stays finite for one of length 0.
    """
    nodes, total = len(parents), 0.0
    first_height, second_edge = len(values) - nodes, nodes - 1  # as if the leaves had heights too
    indices, slopes = np.empty(3, np.int64), np.empty(3)
    for node in range(nodes - 1):
        is_hybrid = parents[node, 1] != NONE
        for side in range(1 + is_hybrid):
            edge, top, foot = second_edge if side else node, first_height + parents[node, side], first_height + node
            length, span = values[edge], values[top] - (values[foot] if node >= leaves else 0.0)
            soft_length, soft_span = math.sqrt(length**2 + _SHORT_EDGE**2), math.sqrt(span**2 + _SHORT_EDGE**2)
            log_rate = math.log((length + soft_length) / (span + soft_span))  # quicker than two of asinh
            indices[0], indices[1], indices[2] = edge, top, foot
            slopes[0], slopes[1], slopes[2] = 1 / soft_length, -1 / soft_span, (node >= leaves) / soft_span
            total -= (log_rate / RATE_SD) ** 2 / 2
            for one in range(3):
                gradient[indices[one]] -= log_rate * slopes[one] / RATE_SD**2
                for other in range(3):
                    curvature[indices[one], indices[other]] += slopes[one] * slopes[other] / RATE_SD**2
            if is_hybrid:
                total -= (length / _DETOUR_SD) ** 2 / 2
                gradient[edge] -= length / _DETOUR_SD**2
                curvature[edge, edge] += 1 / _DETOUR_SD**2
        second_edge += is_hybrid
    return total
