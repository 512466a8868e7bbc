"""The chances of markers, from the moments of the diffusion. This shares no code with either likelihood."""

import functools
import itertools
import math

import numpy as np
from scipy.linalg import expm
from scipy.stats import beta

from phyloacc_gpu.networks.genotypes import MISSING


def moments_of(network, model):
    """E[the product of the allele frequencies at some nodes], by the diffusion's equations for powers."""

    @functools.cache
    def along(node, side, power):
        rates = np.zeros((power + 1, power + 1))
        for k in range(1, power + 1):
            meeting = k * (k - 1) / network.thetas[node, side]
            rates[k, k - 1], rates[k, k] = meeting + k * model.u, -meeting - k * (model.u + model.v)
        return expm(rates * network.lengths[node, side])[power]

    @functools.cache
    def moment(nodes):
        if not nodes:
            return 1.0
        node, power = nodes[0], nodes.count(nodes[0])
        (left, right), gammas = network.parents[node], network.gammas[node]
        if left < 0:
            return beta.moment(power, network.root_theta * model.u, network.root_theta * model.v)
        return sum(
            math.comb(power, k) * gammas[0] ** k * gammas[1] ** (power - k) * first * second
            * moment(tuple(sorted(nodes[power:] + (left,) * i + (right,) * j)))
            for k in (range(power + 1) if right >= 0 else [power])
            for i, first in enumerate(along(node, 0, k))
            for j, second in enumerate(along(node, 1, power - k))
        )  # fmt: skip

    return moment


def column_probability(moment, leaves, column, model):
    """Each individual's chance is a polynomial in its species' frequency. Multiply them out, term by term."""
    shows = {
        (1, None): [(1, -1), (0, 1)],
        (2, None): [(1, -2, 1), (0, 2, -2), (0, 0, 1)],
        (2, 0): [(1, 0, -1), (0, 0, 1)],
        (2, 1): [(1, -2, 1), (0, 2, -1)],
    }[model.ploidy, model.dominant]
    factors = [
        [((leaf,) * power, weight) for power, weight in enumerate(shows[state]) if weight]
        for leaf, state in zip(leaves, column, strict=True)
        if state != MISSING
    ]
    return sum(
        math.prod(weight for _, weight in terms) * moment(sum((nodes for nodes, _ in terms), ()))
        for terms in itertools.product(*factors)
    )
