"""Bi-allelic markers under the multispecies network coalescent."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.networks.genotypes import Genotypes
from phyloacc_gpu.networks.markers import MarkerModel, Markers
from phyloacc_gpu.networks.network import NONE, Network

MAX_DRAWS_PER_SITE = 10_000
"""Where polymorphic sites are rarer than one in this many, waiting for them is refused."""


def simulate_markers(
    network: Network, model: MarkerModel, individuals: int | Sequence[int], sites: int, seed: int
) -> Markers:
    members = named_individuals(network, individuals)
    return simulate_genotypes(network, model, members, sites, seed).as_markers(members, model)


def named_individuals(network: Network, individuals: int | Sequence[int]) -> dict[str, list[str]]:
    """`individuals` is one number for all species, or one for each. With one each, they take their species' names."""
    counts = np.broadcast_to(individuals, len(network.names)).tolist()
    return {
        name: [name if max(counts) == 1 else f"{name}_{index}" for index in range(count)]
        for name, count in zip(network.names, counts, strict=True)
    }


def simulate_genotypes(
    network: Network, model: MarkerModel, members: dict[str, list[str]], sites: int, seed: int, sites_per_tree: int = 1
) -> Genotypes:
    """`members` names each species' individuals. Consecutive sites share a gene tree.

    With `polymorphic_only`, constant sites are passed over, so a gene tree gives at most `sites_per_tree`.
    """
    leaves = [leaf for leaf, name in enumerate(network.names) for _ in members[name]]
    states = np.empty((len(leaves), sites), np.uint8)
    is_whole = _draw_sites(
        (network.parents, network.lengths, network.gammas, network.thetas),
        np.repeat(leaves, model.ploidy),
        model.pi0,
        model.u + model.v,
        NONE if model.dominant is None else model.dominant,
        model.polymorphic_only,
        sites_per_tree,
        np.random.default_rng(seed),
        states,
    )
    if not is_whole:
        raise InputError(
            f"Under one site in {MAX_DRAWS_PER_SITE:,} is polymorphic on this network. Check that its lengths and "
            "theta are in mutations per site, or set polymorphic_only=false."
        )
    return Genotypes(tuple(name for species in network.names for name in members[species]), states)


Arrays = tuple[NDArray[np.int32], NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]


@entry_point
def _draw_sites(
    network: Arrays,
    leaf_of_copy: NDArray[np.int64],
    pi0: float,
    rate: float,
    dominant: int,
    polymorphic_only: bool,
    sites_per_tree: int,
    random: np.random.Generator,
    states: NDArray[np.uint8],
) -> bool:
    individuals, sites = states.shape
    ploidy, nodes = len(leaf_of_copy) // individuals, 2 * len(leaf_of_copy) - 1
    above, spans, alleles = np.empty(nodes, np.int64), np.empty(nodes), np.empty(nodes, np.uint8)
    lineages = np.empty((len(network[0]) + 1, len(leaf_of_copy)), np.int32)
    counts = np.empty(len(network[0]) + 1, np.int64)
    site, draws = 0, 0
    while site < sites:
        if draws % sites_per_tree == 0:
            _draw_gene_tree(network, leaf_of_copy, random, lineages, counts, above, spans)
        draws += 1
        if draws > MAX_DRAWS_PER_SITE * (site + 100):
            return False

        # At rate u + v, a lineage takes a fresh allele from the stationary distribution.
        wait = 0.0
        for node in range(nodes - 1, -1, -1):
            wait -= spans[node]
            if wait < 0:
                alleles[node], wait = random.random() >= pi0, random.standard_exponential() / rate
            else:
                alleles[node] = alleles[above[node]]

        total = 0
        for individual in range(individuals):
            ones = 0
            for copy in range(individual * ploidy, (individual + 1) * ploidy):
                ones += alleles[copy]
            state = ones if dominant == NONE else int(ones == ploidy) if dominant == 0 else int(ones > 0)
            states[individual, site] = state
            total += state
        if not polymorphic_only or 0 < total < (len(leaf_of_copy) if dominant == NONE else individuals):
            site += 1
    return True


@entry_point
def _draw_gene_tree(
    network: Arrays,
    leaf_of_copy: NDArray[np.int64],
    random: np.random.Generator,
    lineages: NDArray[np.int32],
    counts: NDArray[np.int64],
    above: NDArray[np.int64],
    spans: NDArray[np.float64],
) -> None:
    """Fill each gene node's parent and edge length. Parents follow their children, and the root's edge is endless."""
    parents, lengths, gammas, thetas = network
    counts[:] = 0
    for copy, leaf in enumerate(leaf_of_copy):
        lineages[leaf, counts[leaf]], spans[copy] = copy, 0.0
        counts[leaf] += 1
    made = len(leaf_of_copy)
    for node in range(len(parents)):
        here, start, first_edge = lineages[node], 0, counts[node]
        if parents[node, 1] != NONE:
            first_edge = 0
            for index in range(counts[node]):
                if random.random() < gammas[node, 0]:
                    here[index], here[first_edge] = here[first_edge], here[index]
                    first_edge += 1
        for column in range(2):
            end = first_edge if column == 0 else counts[node]
            length, time = np.inf if node == len(parents) - 1 else lengths[node, column], 0.0
            while end - start > 1:
                alive = end - start
                time += random.standard_exponential() * thetas[node, column] / (alive * (alive - 1))
                if time >= length:
                    break
                for taken in range(2):
                    index = start + int(random.random() * (alive - taken))
                    above[here[index]] = made
                    spans[here[index]] += time
                    here[index] = here[end - 1 - taken]
                end -= 1
                here[end - 1], spans[made] = made, -time
                made += 1
            for index in range(start, end):
                parent = parents[node, column]  # the root's NONE is the spare last row
                spans[here[index]] += length
                lineages[parent, counts[parent]] = here[index]
                counts[parent] += 1
            start = first_edge
