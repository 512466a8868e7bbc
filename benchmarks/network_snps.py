"""SNPs from msprime, on species trees that break the paper's model as real data do, with or without gene flow.

Times are in units of 2N generations of a typical population. The last species is the outgroup.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import msprime  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.networks.genotypes import MISSING, Genotypes
from phyloacc_gpu.networks.markers import POSITION_BITS, MarkerModel, Markers

FLOWS = ("pulse", "migration", "ghost")
SNPS_PER_LOCUS = 50
_SHORTEST, _MEAN_WAIT = 0.15, 0.6
"""Of the times between successive splits."""


@dataclass(frozen=True)
class Scenario:
    """`rate_sd` and `size_sd` are log-normal, for each branch. `divergence` is the outgroup's, per base.

    With `has_uneven_errors`, every other species is free of errors.
    """

    species: int = 8
    sites: int = 50_000
    diploids: int = 2
    divergence: float = 0.03
    rate_sd: float = 0.0
    size_sd: float = 0.0
    errors: float = 0.0
    has_uneven_errors: bool = False
    missing: float = 0.0
    rarest: float = 0.0
    flow: str | None = None
    gamma: float = 0.0


class Snps(NamedTuple):
    """`tree` is the species tree in Newick, and `truth` adds the reticulation, if any."""

    genotypes: Genotypes
    members: dict[str, list[str]]
    tree: str
    truth: str

    @property
    def markers(self) -> Markers:
        return self.genotypes.as_markers(self.members, MarkerModel(ploidy=2))


def draw_snps(scenario: Scenario, seed: int) -> Snps:
    random = np.random.default_rng(seed)
    parents, times = _species_tree(scenario.species, random)
    demography = msprime.Demography()
    for size in random.lognormal(0, scenario.size_sd, len(parents) + 1):  # the last is the ghost's
        demography.add_population(initial_size=size / 2, initially_active=True)
    for node, parent in enumerate(parents[:-1]):
        demography.add_mass_migration(times[parent], source=node, dest=parent, proportion=1)
    flow = _add_flow(demography, scenario, parents, times, random) if scenario.flow else None
    demography.sort_events()
    rates = random.lognormal(0, scenario.rate_sd, len(parents) + 1)
    alleles, places = _draw_alleles(scenario, demography, rates * scenario.divergence / (2 * times[-1] + 2), random)

    states = alleles[::2] + alleles[1::2]
    is_wrong = random.random(states.shape) < scenario.errors  # one of the call's two alleles
    if scenario.has_uneven_errors:
        is_wrong[np.arange(len(states)) // scenario.diploids % 2 == 0] = False
    states[is_wrong] = np.where(states[is_wrong] == 1, 2 * random.integers(2, size=is_wrong.sum()), 1)
    is_called = random.random(states.shape) >= scenario.missing
    shares = (states * is_called).sum(axis=0) / (2 * is_called.sum(axis=0)).clip(1)
    is_kept = np.minimum(shares, 1 - shares) > max(scenario.rarest - 1e-9, 0)
    states[~is_called] = MISSING
    members = {f"S{leaf}": [f"S{leaf}_{n}" for n in range(scenario.diploids)] for leaf in range(scenario.species)}
    names = tuple(name for own in members.values() for name in own)
    genotypes = Genotypes(names, np.ascontiguousarray(states[:, is_kept]), places[is_kept])
    return Snps(genotypes, members, _newick(parents, None), _newick(parents, flow))


def _species_tree(species: int, random: np.random.Generator) -> tuple[list[int], list[float]]:
    parents, times, lineages = [-1] * (2 * species - 1), [0.0] * species, list(range(species - 1))
    while len(lineages) > 1:
        wait = (_SHORTEST + random.exponential(_MEAN_WAIT)) * min(1, 4 / len(lineages))
        times.append(max(times[-1], 1.0) + wait)
        for _ in range(2):
            parents[lineages.pop(random.integers(len(lineages)))] = len(times) - 1
        lineages.append(len(times) - 1)
    parents[lineages[0]] = parents[species - 1] = len(times)
    return parents, [*times, 1.6 * times[-1]]


def _add_flow(
    demography: Any, scenario: Scenario, parents: list[int], times: list[float], random: np.random.Generator
) -> tuple[int, int]:
    """Into a species, from another that is not its sister, or from a ghost that left the ingroup's stem."""
    ingroup, ghost, gamma = scenario.species - 1, len(parents), scenario.gamma
    if scenario.flow == "ghost":
        donor = len(parents) - 2
        hybrid = int(random.choice([leaf for leaf in range(ingroup) if parents[leaf] != donor]))
        demography.add_mass_migration(0.4, source=hybrid, dest=ghost, proportion=gamma)
        demography.add_mass_migration((times[-2] + times[-1]) / 2, source=ghost, dest=donor, proportion=1)
        return hybrid, donor
    pairs = [(one, other) for one in range(ingroup) for other in range(ingroup) if parents[one] != parents[other]]
    hybrid, donor = pairs[random.integers(len(pairs))]
    if scenario.flow == "pulse":
        demography.add_mass_migration(0.4, source=hybrid, dest=donor, proportion=gamma)
    else:
        demography.set_migration_rate(hybrid, donor, -np.log1p(-gamma) / 0.8)
        demography.add_migration_rate_change(0.8, rate=0, source=hybrid, dest=donor)
    return hybrid, donor


def _draw_alleles(
    scenario: Scenario, demography: Any, rates: NDArray[np.float64], random: np.random.Generator
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Loci without recombination, under Jukes and Cantor's model. Sites with a third base are dropped."""
    samples = dict.fromkeys(range(scenario.species), scenario.diploids)
    seed, copies = random.integers(1, 2**31), 2 * scenario.diploids * scenario.species
    records = {"record_migrations": True, "record_provenance": False}
    loci = msprime.sim_ancestry(samples, demography=demography, num_replicates=10**6, random_seed=seed, **records)
    columns, places, sites, bases = [], [], 0, 0
    for number, locus in enumerate(loci):
        above, lengths = _gene_tree(locus, rates)
        bases = bases or round(SNPS_PER_LOCUS / lengths.sum())
        below = np.eye(len(above), copies, dtype=np.uint8)
        for node, parent in enumerate(above[:-1]):
            below[parent] |= below[node]
        nodes = np.repeat(np.arange(len(above)), random.poisson(bases * lengths))
        positions, site_of = np.unique(random.integers(bases, size=len(nodes)), return_inverse=True)
        states = np.zeros((len(positions), copies), np.uint8)
        # With bases as two bits, a change to any other base is an exclusive or.
        np.bitwise_xor.at(states, site_of, below[nodes] * random.integers(1, 4, (len(nodes), 1), np.uint8))
        is_snp = np.bitwise_count(np.bitwise_or.reduce(1 << states, axis=1)) == 2
        columns.append((states != states[:, -1:])[is_snp])
        places.append(number << POSITION_BITS | positions[is_snp] + 1)
        if (sites := sites + len(places[-1])) >= scenario.sites:
            break
    return np.vstack(columns).T.astype(np.uint8), np.concatenate(places)


def _gene_tree(locus: Any, rates: NDArray[np.float64]) -> tuple[list[int], NDArray[np.float64]]:
    """Each node's parent, and the mutations per base on its edge, at the rates of the populations that it crosses."""
    above = np.full(locus.num_nodes, locus.num_nodes - 1)
    above[locus.edges_child] = locus.edges_parent
    ends = locus.nodes_time[above]
    lengths = (ends - locus.nodes_time) * rates[locus.nodes_population]
    changes = rates[locus.migrations_dest] - rates[locus.migrations_source]
    np.add.at(lengths, locus.migrations_node, changes * (ends[locus.migrations_node] - locus.migrations_time))
    return above.tolist(), lengths.clip(0)


def _newick(parents: list[int], flow: tuple[int, int] | None) -> str:
    hybrid, donor = flow or (-1, -1)

    def text(node: int) -> str:
        children = [text(child) for child, parent in enumerate(parents) if parent == node]
        own = f"({','.join(children)})" if children else f"S{node}"
        return f"({own})#H1" if node == hybrid else f"({own},#H1)" if node == donor else own

    return text(len(parents) - 1) + ";"
