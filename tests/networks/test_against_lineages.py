"""Both likelihoods, against an oracle that follows the sampled lineages back through a network written out by hand."""

import functools
import itertools
import math

import numpy as np
import pytest
from scipy.linalg import expm

from phyloacc_gpu.formats.rich_newick import parse_network
from phyloacc_gpu.networks.full import FullLikelihood
from phyloacc_gpu.networks.markers import MarkerModel
from phyloacc_gpu.networks.pseudo import PseudoLikelihood
from tests.support.networks import genotypes_of

TEXT = (
    "[0.05]((A:0.02:0.03,(B:0.008:0.02)#H1:0.012:0.06:0.3):0.025:0.04,"
    "((#H1:0.007:0.01:0.7,C:0.015:0.07):0.015:0.02,D:0.03:0.05):0.015:0.08);"
)
# The parent, length, theta and gamma of each edge above each node. Children come before their parents.
EDGES = {
    "A": [("AH", 0.02, 0.03, 1)],
    "B": [("H", 0.008, 0.02, 1)],
    "C": [("HC", 0.015, 0.07, 1)],
    "D": [("HCD", 0.03, 0.05, 1)],
    "H": [("AH", 0.012, 0.06, 0.3), ("HC", 0.007, 0.01, 0.7)],
    "AH": [("root", 0.025, 0.04, 1)],
    "HC": [("HCD", 0.015, 0.02, 1)],
    "HCD": [("root", 0.015, 0.08, 1)],
}
ROOT_THETA, UNTIL_ALL_HAVE_MET = 0.05, 5.0
# pi0, the ploidy, the dominant state, and the species of each individual.
SAMPLES = {
    "equal rates": (0.5, 1, None, "ABCD"),
    "unequal rates": (0.7, 1, None, "ABCD"),
    "several individuals": (0.4, 1, None, "AABBCD"),
    "diploid": (0.6, 2, None, "ABCD"),
    "dominant 0": (0.35, 2, 0, "ABCD"),
    "dominant 1": (0.35, 2, 1, "ABCD"),
}


@functools.cache
def climb(alleles, length, theta, pi0):
    """The chance of these alleles at an edge's foot, as weights on those of the lineages that leave its top."""
    states = [
        state for count in range(len(alleles) + 1) for state in itertools.combinations_with_replacement((0, 1), count)
    ]
    leaving, rates = (1 / (2 * pi0), 1 / (2 * (1 - pi0))), np.zeros((len(states), len(states)))
    for row, state in enumerate(states):
        for lineage, allele in enumerate(state):
            others = state[:lineage] + state[lineage + 1 :]
            rates[row, row] -= leaving[allele]
            rates[row, states.index(tuple(sorted((*others, 1 - allele))))] += leaving[1 - allele]
            for partner in state[:lineage]:
                rates[row, row] -= 2 / theta
                rates[row, states.index(others)] += 2 / theta * (partner == allele)
    weights = expm(rates * length)[states.index(alleles)]
    return [(state, weight) for state, weight in zip(states, weights, strict=True) if weight]


@functools.cache
def chance(lineages, pi0):
    """`lineages` are sorted pairs of a node and an allele."""
    node = next((node for node in EDGES if node in dict(lineages)), "root")
    alleles = tuple(allele for place, allele in lineages if place == node)
    if node == "root":
        tops = climb(alleles, UNTIL_ALL_HAVE_MET, ROOT_THETA, pi0)
        return sum(weight * math.prod((pi0, 1 - pi0)[allele] for allele in top) for top, weight in tops)
    elsewhere, total = [lineage for lineage in lineages if lineage[0] != node], 0
    for routes in itertools.product(EDGES[node], repeat=len(alleles)):
        ways = []
        for edge in EDGES[node]:
            parent, length, theta, gamma = edge
            own = tuple(allele for allele, route in zip(alleles, routes, strict=True) if route == edge)
            tops = climb(own, length, theta, pi0)
            ways.append([([(parent, allele) for allele in top], gamma ** len(own) * weight) for top, weight in tops])
        for way in itertools.product(*ways):
            above = sorted([*elsewhere, *(lineage for arrived, _ in way for lineage in arrived)])
            total += math.prod(weight for _, weight in way) * chance(tuple(above), pi0)
    return total


def column_chance(column, pi0, ploidy, dominant):
    """`column` has a species and a state for each individual."""

    def shown(alleles):
        return sum(alleles) if dominant is None else dominant if dominant in alleles else 1 - dominant

    genotypes = list(itertools.product((0, 1), repeat=ploidy))
    options = [
        [[(species, allele) for allele in alleles] for alleles in genotypes if shown(alleles) == state]
        for species, state in column
    ]
    return sum(chance(tuple(sorted(itertools.chain(*choice))), pi0) for choice in itertools.product(*options))


@pytest.mark.parametrize("conditioned", [False, True])
@pytest.mark.parametrize("sample", SAMPLES)
def test_the_full_and_the_pseudo_likelihood(sample, conditioned):
    *setting, species_of = SAMPLES[sample]
    pi0, ploidy, dominant = setting
    symbols = "012" if (ploidy, dominant) == (2, None) else "01"
    columns = ["".join(row) for row in np.random.default_rng(1).choice(list(symbols * 4 + "?"), (25, len(species_of)))]

    def expected(names):
        total = 0
        for text in columns:
            column = [(name, int(s)) for name, s in zip(species_of, text, strict=True) if name in names and s != "?"]
            constants = [[(name, state) for name, _ in column] for state in (0, len(symbols) - 1)]
            if not conditioned:
                total += math.log(column_chance(column, *setting))
            elif column not in constants:
                polymorphic = 1 - sum(column_chance(constant, *setting) for constant in constants)
                total += math.log(column_chance(column, *setting) / polymorphic)
        return total

    individuals = [f"{name}{row}" for row, name in enumerate(species_of)]
    members = {name: [one for one in individuals if one[0] == name] for name in "ABCD"}
    model, network = MarkerModel(pi0, ploidy, dominant, conditioned), parse_network(TEXT)
    markers = genotypes_of(individuals, columns).as_markers(members, model)
    assert FullLikelihood(markers, model).loglik(network) == pytest.approx(expected("ABCD"), rel=1e-9)
    by_triples = sum(map(expected, itertools.combinations("ABCD", 3)))
    assert PseudoLikelihood(markers, model).loglik(network) == pytest.approx(by_triples, rel=1e-9)
